/* The strongest bins of one level, each with its best sum. Whatever the order of the hits, the list comes out
 * the same: of equal sums the earlier template wins, and then the lower bin. */
#pragma once

#include "backends/backend.h"

#define TOPLIST_SIZE 100

/* Starts with only `floor` set. */
struct toplist {
    float floor; /* sums must be strictly above it */
    uint32_t count;
    struct hit entries[TOPLIST_SIZE]; /* strongest first */
};

void toplist_enter(struct toplist *list, const struct hit *hit);

/* No sum at or under this can change the list, whichever template it comes from. */
float toplist_threshold(const struct toplist *list);
