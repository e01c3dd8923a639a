/* What `inspect` tells beyond the numbers: which signals are known, and where the lists fall short. */
#pragma once

#include "workunits/astronomy/sift.h"

/* Fills in `known` of each struct signal that is one of these struct known_pulsar, or a harmonic or
 * subharmonic of one. */
void notes_name_known(GArray *signals, const GArray *pulsars);

/* A sentence for each limit that may have cost a signal. The caller frees them. */
char **notes_of_limits(const GPtrArray *trials, const GArray *signals);
