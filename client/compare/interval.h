/* 95 % confidence intervals, for a mean and for the ratio of two. */
#pragma once

/* Fewer tasks than this give no interval. */
#define INTERVAL_LEAST_COUNT 3

/* All zeros is empty. */
struct sample {
    int count;
    double mean, squares; /* the sum of squared deviations */
    double bounds;        /* the sum of the squares of the values' own 95 % bounds */
};

/* `low` and `high` are NAN if there are too few values, and `value` too if there are none. */
struct interval {
    double value, low, high;
};

/* A value that is not finite is left out. */
void interval_add(struct sample *sample, double value, double bound);

/* Student's t; but never narrower than the values' own bounds allow, however well they happen to agree. */
struct interval interval_of_mean(const struct sample *sample);

/* Welch's, for the logarithm of the ratio of the means. */
struct interval interval_of_ratio(const struct sample *sample, const struct sample *baseline);

/* The 97.5 % point of Student's t, within 0.2 %. A fraction of a degree is dropped. */
double interval_t(double degrees);
