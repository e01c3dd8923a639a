/* The buffer through which the host tries a shape's kernels; see backends/gpu/trial.c. */
#ifndef PULSARD_KERNELS_TRIAL_H
#define PULSARD_KERNELS_TRIAL_H

#ifndef __OPENCL_VERSION__
#include "backends/kernels/interface.h"
#endif

#define TRIAL_PULSES 512
#define TRIAL_BINS 1024

/* Where each list of places begins: samples with a pulse, bins of a power, and floats of a spectrum. */
#define TRIAL_SERIES 0
#define TRIAL_POWER TRIAL_PULSES
#define TRIAL_SPECTRUM (TRIAL_POWER + TRIAL_BINS)
#define TRIAL_PLACES (TRIAL_SPECTRUM + TRIAL_BINS)

struct trial_buffer {
    uint32_t counts[LEVELS]; /* first, for `clear` */
    uint32_t places[TRIAL_PLACES];
    float values[TRIAL_PLACES];
    struct reply_hit hits[LEVELS][HIT_LIMIT];
};

#endif
