/* The exact median of a sliding window, in logarithmic time per step. */
#pragma once

#include <stdint.h>

/* medians[j] becomes the median of values[j] to values[j + box - 1], for each j under `count`. With an even
 * `box` that is half the float sum of the two middle values. No value may be NaN. */
void median_run(const float *values, uint32_t box, uint32_t count, float *medians);
