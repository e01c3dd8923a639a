/* Made-up work in the proportions of an Arecibo work unit: white noise, padded to three times its length. */
#pragma once

#include "backends/backend.h"

#define SAMPLE_TEMPLATES 8192

struct sample {
    struct job_spec spec;
    struct median_zone zone;
    struct orbit orbits[SAMPLE_TEMPLATES];
};

struct sample *sample_new(uint32_t padded, GError **error);
void sample_free(struct sample *sample);

/* The thresholds of a search with that false-alarm chance. */
void sample_thresholds(const struct sample *sample, float false_alarm, float thresholds[BACKEND_LEVELS]);
