/* The final list of candidates, and the result file. */
#pragma once

#include "backends/orbit_prepare.h"
#include "workunits/toplist.h"
#include "workunits/workunit.h"

#define RESULT_SIZE 100

struct candidate {
    uint32_t bin, template_index, harmonics;
    double power; /* the sum over the root of the number of harmonics */
    double significance;
};

/* Merges the levels' lists, most significant first and one for each bin, and returns the count. */
uint32_t result_rank(const struct toplist lists[BACKEND_LEVELS], struct candidate ranked[RESULT_SIZE]);

/* The text of a result file. `duration` is the padded series', in seconds; `author` may be NULL. */
GString *result_format(const struct candidate *ranked, uint32_t count, const struct orbit_elements *bank,
                       double duration, const struct result_author *author);
