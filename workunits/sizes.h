/* The lengths and ranges of one search. The letters are those of docs/search.md. */
#pragma once

#include "workunits/options.h"
#include "workunits/series.h"

#define SIZES_PADDED_LIMIT (1u << 30)

struct sizes {
    uint32_t padded;       /* M, which is even */
    uint32_t bins;         /* K */
    uint32_t edge;         /* w: this many bins at either end do not count; less than K / 2 */
    uint32_t fundamentals; /* F; at or under w, there is nothing to search */
    uint32_t harmonics;    /* H */
    double duration;       /* T: of the padded series, in seconds */
};

/* Fails with ERROR_VALUE if the flags do not suit the series, whose name the caller adds. */
bool sizes_compute(struct sizes *sizes, const struct series *series, const struct options *options,
                   GError **error);
