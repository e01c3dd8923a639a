/* The lengths and ranges of one search. The letters are those of docs/search.md. */
#pragma once

#include "backends/orbit_prepare.h"
#include "workunits/input/series.h"
#include "workunits/options/options.h"

#define SIZES_PADDED_LIMIT (1u << 30)
#define SIZES_COMPATIBLE_LIMIT (1u << 24) /* that resampler counts samples in a float */

struct sizes {
    uint32_t padded;               /* M, which is even */
    uint32_t bins;                 /* K */
    uint32_t edge;                 /* w: the lowest bin that counts */
    uint32_t kept_first, kept_end; /* whitening zeroes the bins outside these */
    uint32_t fundamentals;         /* F; at or under w, there is nothing to search */
    uint32_t harmonics;            /* H */
    uint32_t trials;               /* how many chances noise has with one template */
    float padding;                 /* about M / N */
    double duration;               /* T: of the padded series, in seconds */
};

/* `options` are those for the series' format. Fails with ERROR_VALUE if they do not suit the series, whose
 * name the caller adds. */
bool sizes_compute(struct sizes *sizes, const struct series *series, const struct options *options,
                   GError **error);

/* The job without its whitening, and the sampling that its orbits are prepared for. */
struct job_spec sizes_spec(const struct sizes *sizes, const struct series *series,
                           struct orbit_sampling *sampling);

/* An array of struct median_zone over the kept bins, with windows of `box` bins, or less near the ends. */
GArray *sizes_zones(const struct sizes *sizes, enum format format, uint32_t box);

/* A length near `wanted`, and at least `least`, that transforms quickly. */
double sizes_fast_length(double wanted, uint32_t least);
