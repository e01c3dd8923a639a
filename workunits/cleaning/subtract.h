/* Takes bright periodic signals out of a series. Unlike zapping, this takes their sidelobes along, and leaves
 * the bins between their harmonics alone. */
#pragma once

#include "backends/orbit_prepare.h"
#include "workunits/input/series.h"

/* Roughly where a signal is. Its profile, and how its phase and brightness wander, are fitted. */
struct suspect_signal {
    double frequency; /* Hz, in the orbit's frame */
    struct orbit_elements orbit;
    uint32_t harmonics; /* how many of them may hold its strongest line */
    double reach;       /* Hz; if not 0, it is left alone unless it lies this near to `frequency` */
};

/* The outcome depends on nothing but the samples and the signals, in their order. */
void subtract_signals(struct series *series, const struct suspect_signal *signals, uint32_t count);
