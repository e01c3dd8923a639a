#include "workunits/results/chance.h"

#include <glib.h>
#include <math.h>

double chance_log(unsigned terms, double sum)
{
    long double series = 1; /* a double could not hold the 15th power of a large sum */
    for (unsigned m = terms - 1; m > 0; m--)
        series = 1 + series * sum / m;
    return (double)(logl(series) - sum);
}

float chance_per_bin(float false_alarm, uint32_t bins)
{
    return (float)(1 - pow(1.0 - false_alarm, 1.0 / bins));
}

float chance_log_threshold(unsigned terms, double wanted)
{
    double low = 0, high = 1024; /* enough for the least double */
    for (int i = 0; i < 64; i++) {
        double middle = (low + high) / 2;
        *(chance_log(terms, middle) > wanted ? &low : &high) = middle;
    }
    return (float)high;
}

float chance_threshold(unsigned terms, float chance)
{
    if (chance <= 0 || chance >= 1)
        return chance <= 0 ? INFINITY : 0;
    return chance_log_threshold(terms, log((double)chance));
}

double chance_true_significance(unsigned terms, double sum)
{
    return -chance_log(terms, sum) / G_LN10;
}

double chance_significance(unsigned terms, double sum)
{
    double chance = exp(chance_log(terms, sum));
    return chance > 0 ? -log10(chance) : OFF_THE_SCALE;
}
