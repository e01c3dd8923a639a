/* Orbits as points in a space where the squared distance is the mismatch: the share of its power that a
 * signal loses in another orbit's template. The coordinates are the orbital phase's Legendre coefficients
 * over the observation, from degree 2 on, since the transform absorbs a straight line. The true loss is never
 * greater. */
#pragma once

#include "backends/orbit_prepare.h"

#define METRIC_DIMENSION_LIMIT 64
#define METRIC_TURN_LIMIT 12 /* of an orbit within the observation; more would need more dimensions */
#define LIGHT_SPEED 299792458.0

struct metric {
    double duration, frequency;
    unsigned dimensions;
};

/* With enough dimensions for orbits down to this period, and up to this radius. */
struct metric metric_make(double duration, double frequency, double period, double radius);

void metric_locate(const struct metric *metric, const struct orbit_elements *orbit, double *point);

/* The volume of that space for a unit each of radius, phase and the period's logarithm. */
double metric_density(const struct metric *metric, const struct orbit_elements *orbit);

/* An orbit whose acceleration away from us, in m/s^2, is so nearly constant over the observation that it
 * stands for a constant one up to `most`. Fails if no orbit within the resampler's speed does. */
bool metric_accelerating_orbit(struct orbit_elements *orbit, double acceleration, double most,
                               double duration, double frequency, GError **error);

/* At `time` after the first sample. */
double metric_acceleration(const struct orbit_elements *orbit, double time);
