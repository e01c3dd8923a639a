/* Made-up work with the bank and the frequencies of an Arecibo work unit, on white noise. */
#pragma once

#include "backends/backend.h"

#define SAMPLE_TEMPLATES 8192

struct sample {
    struct job_spec spec;
    struct median_zone zone;
    struct orbit orbits[SAMPLE_TEMPLATES];
};

/* `padding` is the padded length over the series' own, and at least 1. */
struct sample *sample_new(uint32_t padded, double padding, GError **error);
void sample_free(struct sample *sample);

/* The thresholds of a search with that false-alarm chance. */
void sample_thresholds(const struct sample *sample, float false_alarm, float thresholds[BACKEND_LEVELS]);
