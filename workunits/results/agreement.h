/* Whether two results are those of one search, as far as rounding lets them be. */
#pragma once

#include "workunits/results/resultfile.h"

#define AGREEMENT_TOLERANCE 1e-3

/* Counts of lines. */
struct agreement {
    unsigned same, near_ties;
    bool is_rough;  /* one result is merged from parts that removed bright signals */
    unsigned alike; /* then the only count */
};

/* Fails with ERROR_MISMATCH. `paths` are for the message, and `tolerance` is a share of a line's power. If
 * `strict`, the comparison is never rough, whatever the results say of themselves. */
bool agreement_check(const struct resultfile results[2], const char *const paths[2], double tolerance,
                     bool strict, struct agreement *tally, GError **error);
