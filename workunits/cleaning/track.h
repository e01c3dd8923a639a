/* Follows a bright line whose frequency wanders, as a binary's does where no template fits it. */
#pragma once

#include <complex.h>
#include <stdint.h>

#define TRACK_LEAST_REACH 8
#define TRACK_MOST_REACH 512

/* `waves` are the line's amplitudes at `count` even times, which must be over twice `reach`. The line stays
 * within `reach` cycles over all that time of a frequency of zero. Gives its phase in turns at each of
 * those times and one more, with no jumps, and returns the sum of its powers in the parts of that time,
 * each scaled so that noise gives it the variance of the sum of all waves. */
double track_line(const double complex *waves, uint32_t count, double reach, double *turns);
