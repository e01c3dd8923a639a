/* What a search has found so far. A bright signal fills the lists with its harmonics and sidelobes. It is
 * then set aside, and the search makes another pass through its bank, on the series without it. */
#pragma once

#include "workunits/results/toplist.h"

#define FINDINGS_REMOVED_LIMIT 20

struct findings {
    struct toplist lists[BACKEND_LEVELS];       /* of this pass */
    struct hit removed[FINDINGS_REMOVED_LIMIT]; /* one from each pass before */
    uint32_t removed_count;
    double notable; /* the significance above which no line should be lost; 0 for Einstein@Home's series */
};

/* Empties the lists, and leaves their floors and the removed signals. */
void findings_begin_pass(struct findings *findings);

/* Returns whether anything has changed. A bright hit narrows the lists, since a device has no room for
 * thousands of its bins, and they are of no use. */
bool findings_enter(struct findings *findings, const struct hit *hit);

/* Makes each list keep its TOPLIST_SIZE best alone. Returns false if they did so already. */
bool findings_narrow(struct findings *findings);
bool findings_are_narrow(const struct findings *findings);

/* The significance under which a full list may have lost a notable line; or 0. */
double findings_cut(const struct findings *findings);

/* The best hit of few harmonics, or one with a sum of 0. Among many faint signals, the best of all is often a
 * blend of two. */
struct hit findings_plainest(const struct findings *findings);

/* Whether another pass without this hit's signal may show what a full list has lost. */
bool findings_may_remove(const struct findings *findings, const struct hit *hit);

/* The entries of all lists, as an array of struct hit. */
GArray *findings_hits(const struct findings *findings);
