#include "workunits/astronomy/metric.h"

#include <math.h>

#include "common/error.h"

#define LOWEST_DEGREE 2
#define DEGREES (LOWEST_DEGREE + METRIC_DIMENSION_LIMIT)
#define NEGLIGIBLE 2e-3    /* radians, in a dimension that is left out */
#define CURVE_ERROR 0.05   /* radians rms, between a parabola and the orbit that stands for it */
#define LEAST_PERIODS 20.0 /* such an orbit lasts this many observations */

/* The spherical Bessel functions j_l(x) for l < count. Their ratios are stable going down. */
static void bessel(double x, unsigned count, double *values)
{
    double ratio = 0;
    for (unsigned l = count + 8 + (unsigned)x; l > 0; l--) {
        ratio = x / (2 * l + 1 - x * ratio);
        if (l < count)
            values[l] = ratio;
    }
    values[0] = sin(x) / x;
    for (unsigned l = 1; l < count; l++)
        values[l] *= values[l - 1];
}

struct metric metric_make(double duration, double frequency, double period, double radius)
{
    struct metric metric = {duration, frequency, METRIC_DIMENSION_LIMIT};
    double values[DEGREES], half_angle = G_PI * duration / period;
    bessel(half_angle, DEGREES, values);
    for (unsigned l = DEGREES - 1; metric.dimensions > 4 && l > half_angle + 1; l--, metric.dimensions--)
        if (2 * G_PI * frequency * radius * sqrt(2 * l + 1) * fabs(values[l]) > NEGLIGIBLE)
            break;
    return metric;
}

void metric_locate(const struct metric *metric, const struct orbit_elements *orbit, double *point)
{
    double values[DEGREES] = {0}, half_angle = G_PI * metric->duration / orbit->period;
    bessel(half_angle, LOWEST_DEGREE + metric->dimensions, values);
    double amplitude = 2 * G_PI * metric->frequency * orbit->radius;
    double sine = sin(orbit->phase + half_angle), cosine = cos(orbit->phase + half_angle);
    double quarters[4] = {sine, cosine, -sine, -cosine};
    for (unsigned i = 0, l = LOWEST_DEGREE; i < metric->dimensions; i++, l++)
        point[i] = amplitude * sqrt(2 * l + 1) * values[l] * quarters[l % 4];
}

static double dot(const struct metric *metric, const double *a, const double *b)
{
    double sum = 0;
    for (unsigned i = 0; i < metric->dimensions; i++)
        sum += a[i] * b[i];
    return sum;
}

/* The volume that the three derivatives span, by Gram and Schmidt. */
double metric_density(const struct metric *metric, const struct orbit_elements *orbit)
{
    double step = 1e-4, volume = 1, edges[3][METRIC_DIMENSION_LIMIT], back[METRIC_DIMENSION_LIMIT];
    for (int axis = 0; axis < 3; axis++) {
        for (int side = -1; side <= 1; side += 2) {
            double move = side * step / 2;
            struct orbit_elements moved = {orbit->period * exp(axis == 0 ? move : 0),
                                           orbit->radius + (axis == 1 ? move : 0),
                                           orbit->phase + (axis == 2 ? move : 0)};
            metric_locate(metric, &moved, side < 0 ? back : edges[axis]);
        }
        double *edge = edges[axis];
        for (unsigned i = 0; i < metric->dimensions; i++)
            edge[i] = (edge[i] - back[i]) / step;
        for (int other = 0; other < axis; other++) {
            double along =
                dot(metric, edge, edges[other]) / fmax(dot(metric, edges[other], edges[other]), DBL_MIN);
            for (unsigned i = 0; i < metric->dimensions; i++)
                edge[i] -= along * edges[other][i];
        }
        volume *= sqrt(dot(metric, edge, edge));
    }
    return volume;
}

bool metric_accelerating_orbit(struct orbit_elements *orbit, double acceleration, double most,
                               double duration, double frequency, GError **error)
{
    /* A cosine's quartic term is x^2 / 12 of its quadratic one, and the best parabola leaves 8 / 105 of that.
     */
    double edge_phase = G_PI * frequency * most * duration * duration / (4 * LIGHT_SPEED);
    double half_angle = fmin(G_PI / LEAST_PERIODS, sqrt(CURVE_ERROR * 12 * 105 / 8 / edge_phase));
    double omega = 2 * half_angle / duration;
    if (most / (LIGHT_SPEED * omega) > 0.99 * ORBIT_SPEED_LIMIT)
        return error_set(error, ERROR_VALUE,
                         "--accel: %g m/s^2 is too much for %g s; search a part of the observation", most,
                         duration);
    *orbit = (struct orbit_elements){2 * G_PI / omega, fabs(acceleration) / (LIGHT_SPEED * omega * omega),
                                     (acceleration < 0 ? 3 : 1) * G_PI_2 - half_angle};
    return true;
}

double metric_acceleration(const struct orbit_elements *orbit, double time)
{
    double omega = 2 * G_PI / orbit->period;
    return orbit->radius == 0
               ? 0
               : LIGHT_SPEED * orbit->radius * omega * omega * sin(omega * time + orbit->phase);
}
