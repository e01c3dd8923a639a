#include "client/compare/interval.h"

#include <math.h>

void interval_add(struct sample *sample, double value, double bound)
{
    if (!isfinite(value))
        return;
    double step = value - sample->mean;
    sample->mean += step / ++sample->count;
    sample->squares += step * (value - sample->mean);
    sample->bounds += isfinite(bound) ? bound * bound : 0;
}

double interval_t(double degrees)
{
    double n = floor(degrees + 1e-9);
    if (n < 3)
        return n < 2 ? 12.7062 : 4.3027;
    /* Abramowitz and Stegun, 26.7.5, at z = 1.96. */
    return 1.959964 + (2.372271 + (2.822499 + (2.555850 + 1.589534 / n) / n) / n) / n;
}

static double variance_of_mean(const struct sample *sample)
{
    return sample->squares / (sample->count - 1) / sample->count;
}

static double bound_of_mean(const struct sample *sample)
{
    return sqrt(sample->bounds) / sample->count;
}

struct interval interval_of_mean(const struct sample *sample)
{
    if (sample->count < INTERVAL_LEAST_COUNT)
        return (struct interval){sample->count ? sample->mean : NAN, NAN, NAN};
    double half = fmax(interval_t(sample->count - 1) * sqrt(variance_of_mean(sample)), bound_of_mean(sample));
    return (struct interval){sample->mean, fmax(0, sample->mean - half), sample->mean + half};
}

struct interval interval_of_ratio(const struct sample *sample, const struct sample *baseline)
{
    if (!(sample->mean > 0 && baseline->mean > 0))
        return (struct interval){NAN, NAN, NAN};
    double ratio = sample->mean / baseline->mean;
    if (sample->count < INTERVAL_LEAST_COUNT || baseline->count < INTERVAL_LEAST_COUNT)
        return (struct interval){ratio, NAN, NAN};
    double a = variance_of_mean(sample) / (sample->mean * sample->mean);
    double b = variance_of_mean(baseline) / (baseline->mean * baseline->mean);
    double half = hypot(bound_of_mean(sample) / sample->mean, bound_of_mean(baseline) / baseline->mean);
    if (a + b > 0) {
        double degrees = (a + b) * (a + b) / (a * a / (sample->count - 1) + b * b / (baseline->count - 1));
        half = fmax(half, interval_t(degrees) * sqrt(a + b));
    }
    return (struct interval){ratio, ratio * exp(-half), ratio * exp(half)};
}
