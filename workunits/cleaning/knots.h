/* Slow curves over a series, which are given at every so many samples and are straight in between. */
#pragma once

#include <stdint.h>

struct knots {
    uint32_t samples, spacing;
    uint32_t count; /* the last lies beyond the last sample */
};

/* No more than `most` + 1. */
struct knots knots_over(uint32_t samples, uint32_t most);

/* How many samples there are from this knot up to the next. */
uint32_t knots_span(const struct knots *knots, uint32_t knot);

/* Shares each sample out between the knots on either side, by its nearness. The caller frees the sums. */
double *knots_gather(const struct knots *knots, const float *samples);

/* The share of a wave's amplitude that gathering keeps, as does drawing straight lines between knots. */
double knots_response(const struct knots *knots, double cycles_per_sample);

/* Replaces the values with the polynomial that fits them, of as high a degree as they bear out, from 1 to
 * `most`. The weights are the inverses of their variances, and must be positive. */
void knots_smooth(const struct knots *knots, double *values, const double *weights, uint32_t most);
