/* How likely noise is to give a sum of powers, each of which is exponential with a mean of 1. */
#pragma once

#include <stdint.h>

#define OFF_THE_SCALE 320 /* Einstein@Home's significances mean nothing from here on */

/* The natural logarithm of the chance that `terms` powers, at most 16, add up to more than `sum`. It is
 * finite for every sum that a float can hold. */
double chance_log(unsigned terms, double sum);

/* The chance per bin that gives a false alarm somewhere among `bins` with the chance `false_alarm`. */
float chance_per_bin(float false_alarm, uint32_t bins);

/* The sum that noise exceeds with the given chance: 0 for a chance of 1, and infinite for 0. */
float chance_threshold(unsigned terms, float chance);
/* The same from the natural logarithm of the chance, between -745 and 0. */
float chance_log_threshold(unsigned terms, double wanted);

/* Minus the chance's decimal logarithm. */
double chance_true_significance(unsigned terms, double sum);

/* The same as Einstein@Home reports it: 320 once a double cannot hold the
 * chance. */
double chance_significance(unsigned terms, double sum);
