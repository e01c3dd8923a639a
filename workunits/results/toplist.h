/* The strongest bins of one level, each with its best sum. Whatever the order of the hits, the list comes out
 * the same: of equal sums the earlier template wins, and then the lower bin. */
#pragma once

#include "backends/backend.h"

#define TOPLIST_SIZE 100
#define TOPLIST_LIMIT 4000

/* Starts with only `floor` set, and perhaps `notable`. */
struct toplist {
    float floor;   /* sums must be strictly above it */
    float notable; /* unless it is 0, sums above it stay beyond TOPLIST_SIZE, up to TOPLIST_LIMIT */
    uint32_t count;
    struct hit entries[TOPLIST_LIMIT]; /* strongest first */
};

/* Returns whether the list has changed. */
bool toplist_enter(struct toplist *list, const struct hit *hit);

/* No sum at or under this can change the list, whichever template it comes from. */
float toplist_threshold(const struct toplist *list);

/* From now on it keeps no more than TOPLIST_SIZE. */
void toplist_narrow(struct toplist *list);

/* Whether it has no room for another sum, however notable. */
bool toplist_is_full(const struct toplist *list);
