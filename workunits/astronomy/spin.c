#include "workunits/astronomy/spin.h"

#include <glib.h>
#include <math.h>

#define POINTS 256
#define STEPS 8 /* each gains a factor of the orbit's speed over light's */

/* How far the pulsar's time is ahead of the series'. The template gives it at the pulsar's time. */
static double lead(const struct orbit_elements *orbit, double time)
{
    double omega = 2 * G_PI / orbit->period, ahead = 0;
    for (int i = 0; i < STEPS; i++)
        ahead = orbit->radius * (sin(omega * (time + ahead) + orbit->phase) - sin(orbit->phase));
    return ahead;
}

/* Least squares, by polynomials that are orthogonal on the points: 1, x, x^2 - a and x^3 - b x. */
struct spin spin_fit(double frequency, const struct orbit_elements *orbit, double duration)
{
    double half = duration / 2, n = POINTS;
    if (orbit->radius == 0)
        return (struct spin){half, frequency};
    double a = (1 - 1 / (n * n)) / 3, b = (3 - 7 / (n * n)) / 5, terms[4][POINTS], rest[POINTS], weights[4];
    for (int i = 0; i < POINTS; i++) {
        double x = (2 * i + 1) / n - 1;
        rest[i] = frequency * lead(orbit, half * (1 + x));
        terms[0][i] = 1;
        terms[1][i] = x;
        terms[2][i] = x * x - a;
        terms[3][i] = x * (x * x - b);
    }
    for (int k = 0; k < 4; k++) {
        double product = 0, norm = 0;
        for (int i = 0; i < POINTS; i++) {
            product += rest[i] * terms[k][i];
            norm += terms[k][i] * terms[k][i];
        }
        weights[k] = product / norm;
        for (int i = 0; i < POINTS; i++)
            rest[i] -= weights[k] * terms[k][i];
    }
    double squares = 0;
    for (int i = 0; i < POINTS; i++)
        squares += rest[i] * rest[i];
    return (struct spin){half, frequency + (weights[1] - b * weights[3]) / half,
                         2 * weights[2] / (half * half), 6 * weights[3] / (half * half * half),
                         sqrt(squares / n)};
}

struct spin spin_at(const struct spin *spin, double epoch)
{
    double d = epoch - spin->epoch;
    return (struct spin){epoch, spin->f0 + d * (spin->f1 + d * spin->f2 / 2), spin->f1 + d * spin->f2,
                         spin->f2, spin->error};
}

/* The search's delay is -r (sin(w t + psi) - sin psi), and the BT model's is r sin(w (t - T0)) on a clock
 * that is ahead by r sin psi. */
double spin_node(const struct orbit_elements *orbit)
{
    double angle = remainder((orbit->radius < 0 ? 0 : G_PI) - orbit->phase, 2 * G_PI);
    return orbit->radius * sin(orbit->phase) + angle * orbit->period / (2 * G_PI);
}
