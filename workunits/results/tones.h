/* A few bins of one template's spectrum, computed on the host straight from the Fourier sum. It shares no
 * transform with any back end. Arithmetic only. */
#pragma once

#include "backends/backend.h"

#define TONES_SPAN 18 /* the most bins in a tone */

/* Neighbouring bins, which cost no more than one. */
struct tone {
    uint32_t first, count;
    double powers[TONES_SPAN];
};

struct moments {
    double mean;
    double power; /* the mean over the padded spectrum, bin 0 aside; not finite if a sample is not */
};

struct moments tones_moments(const struct job_spec *spec, const float *series);

/* Fills in the powers, scaled as a search scales them. With `orbit` NULL the series is taken as it is.
 * Amplitudes are off by a few thousandths of the spectrum's mean one in a tone of several bins, and again if
 * `hasty`, which resamples several times faster. */
void tones_evaluate(const struct job_spec *spec, const float *series, double mean, const struct orbit *orbit,
                    bool hasty, struct tone *tones, uint32_t count);
