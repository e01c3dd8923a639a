/* Choosing a bank's templates. Banks are arrays of struct orbit_elements, and begin with the isolated one. */
#pragma once

#include "backends/orbit_prepare.h"

struct region {
    double duration, frequency;         /* s, Hz */
    double least_period, most_period;   /* s */
    double pulsar_mass, companion_mass; /* the lightest and the heaviest, in Suns */
    double inclination;                 /* the greatest sine of it, for that pair */
    double mismatch, coverage;
    uint32_t seed;
};

/* The greatest projected radius at this period, in light-seconds. */
double placement_radius_limit(const struct region *region, double period);

/* Draws orbits, and keeps each that no template is within the mismatch of, until the share `coverage` of them
 * needs none. Returns NULL if that takes more than `limit` templates. */
GArray *placement_stochastic(const struct region *region, uint32_t limit);

/* How many that would be, within a second or so. *exact tells whether it is the very number. */
double placement_estimate(const struct region *region, bool *exact);

/* Evenly spaced accelerations, in m/s^2, that leave none between the two beyond the mismatch. Only the
 * region's duration, frequency and mismatch count. */
GArray *placement_accelerations(const struct region *region, double least, double most, GError **error);
