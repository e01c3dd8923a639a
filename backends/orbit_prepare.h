/* Turns a template's period, radius and phase into what the resamplers of orbit.h need. Host code only. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "backends/orbit.h"

/* The greatest projected speed, as a fraction of light's. Kernels rely on the delay changing by less than
 * one sample within ORBIT_RUN samples. */
#define ORBIT_SPEED_LIMIT 0.02

/* A circular orbit as a bank gives it. */
struct orbit_elements {
    double period; /* seconds */
    double radius; /* projected, in light-seconds */
    double phase;  /* at the first sample, in radians */
};

/* What all orbits of one series share. */
struct orbit_sampling {
    enum resampler resampler;
    uint32_t samples; /* N */
    double interval;  /* seconds between samples */
    float step, rate; /* as in struct job_spec */
    float table[2 * ORBIT_TABLE_SIZE];
};

/* The compatible resampler's pairs of sine and cosine. */
void orbit_table(float table[2 * ORBIT_TABLE_SIZE]);

/* `samples` is at least 2, and `interval` is in seconds. */
void orbit_sampling_init(struct orbit_sampling *sampling, enum resampler resampler, uint32_t samples,
                         double interval);

/* Fills the fields that the sampling's resampler uses, and zeroes the others. The compatible resampler first
 * rounds the elements to float. Fails with ERROR_VALUE for an orbit that is senseless or too fast; the caller
 * adds where it came from. */
bool orbit_prepare(struct orbit *orbit, const struct orbit_elements *elements,
                   const struct orbit_sampling *sampling, GError **error);
