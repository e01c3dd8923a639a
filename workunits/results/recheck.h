/* Holds what a device has computed against the host's own arithmetic. Each check looks quickly first, and
 * fails only once a slow and exact look agrees, so that no sound card is blamed. Failures are ERROR_DEVICE.
 */
#pragma once

#include "workunits/results/tones.h"

/* A job's series after its set-up, as the device gave it back. The spec's own `series` is not used. */
struct recheck {
    const struct job_spec *spec;
    const float *series;
    struct moments moments;
};

/* Whether the spec's samples are enough like noise for recheck_whitening. Of a constant series, or one at the
 * limits of a float, whitening rightly leaves anything at all. */
bool recheck_suits_whitening(const struct job_spec *spec);

/* Whether the series has about the power that whitening must give. */
bool recheck_whitening(const struct recheck *recheck, GError **error);

/* Whether this orbit gives the hit's sum, to about 0.5 %. The hit must lie within the search. */
bool recheck_hit(const struct recheck *recheck, const struct hit *hit, const struct orbit *orbit,
                 GError **error);
