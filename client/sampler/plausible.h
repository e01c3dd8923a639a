/* Drivers return all ones, zeros and stale registers now and then. Every reading passes through here. */
#pragma once

#include <jansson.h>

/* Sets a reading, named as in sensors.h, unless no real card could give it. */
void plausible_set(json_t *sensors, const char *name, double value);

/* Removes the readings that contradict others. */
void plausible_cross_check(json_t *sensors);

/* A card's mean power between two readings of its energy counter, or NAN if the counter jumped. */
double plausible_power(double earlier_j, double later_j, double seconds);
