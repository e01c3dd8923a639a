#include "workunits/cleaning/knots.h"

#include <glib.h>
#include <math.h>
#include <string.h>

#define DEGREE_COST 5 /* in chi-square, of which noise gives each degree 1 */

struct knots knots_over(uint32_t samples, uint32_t most)
{
    uint32_t spacing = (samples + most - 1) / most;
    return (struct knots){samples, spacing, (samples - 1) / spacing + 2};
}

uint32_t knots_span(const struct knots *knots, uint32_t knot)
{
    return MIN(knots->spacing, knots->samples - knot * knots->spacing);
}

double *knots_gather(const struct knots *knots, const float *samples)
{
    double *sums = g_new0(double, knots->count);
    for (uint32_t j = 0; j + 1 < knots->count; j++) {
        uint32_t span = knots_span(knots, j);
        double plain = 0, falling = 0; /* the first sample counts `span` times in it, and the last once */
        for (const float *end = samples + span; samples < end; samples++) {
            plain += *samples;
            falling += plain;
        }
        double next = (span * plain - falling) / knots->spacing;
        sums[j] += plain - next;
        sums[j + 1] = next;
    }
    return sums;
}

double knots_response(const struct knots *knots, double cycles_per_sample)
{
    double angle = G_PI * cycles_per_sample;
    double box = angle > 0 ? sin(angle * knots->spacing) / (knots->spacing * sin(angle)) : 1;
    return box * box;
}

/* The polynomials are made orthogonal under the weights as they go, by Stieltjes' recurrence. */
void knots_smooth(const struct knots *knots, double *values, const double *weights, uint32_t most)
{
    uint32_t count = knots->count;
    g_autofree double *memory = g_new0(double, 4 * (size_t)count);
    double *before = memory, *now = before + count, *fit = now + count, *rest = fit + count;
    memcpy(rest, values, count * sizeof *rest);
    for (uint32_t j = 0; j < count; j++)
        now[j] = 1;
    double merit = 0;
    for (uint32_t degree = 0; degree <= MIN(most, count - 1); degree++) {
        double squares = 0, moment = 0, product = 0;
        for (uint32_t j = 0; j < count; j++) {
            squares += weights[j] * now[j] * now[j];
            moment += weights[j] * now[j] * now[j] * j / count;
            product += weights[j] * now[j] * rest[j];
        }
        double norm = sqrt(squares);
        for (uint32_t j = 0; j < count; j++) {
            double unit = now[j] / norm;
            fit[j] += product / norm * unit;
            rest[j] -= product / norm * unit;
            now[j] = ((double)j / count - moment / squares) * unit - norm * before[j];
            before[j] = unit;
        }
        merit += product * product / squares - DEGREE_COST;
        if (degree <= 1 || merit > 0) {
            memcpy(values, fit, count * sizeof *fit);
            merit = 0;
        }
    }
}
