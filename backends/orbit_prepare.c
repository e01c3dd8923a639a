#include "backends/orbit_prepare.h"

#include "common/error.h"

#define PHASE_LIMIT 1e4
/* Radii, in samples, beyond which a float no longer tells samples apart, or the fixed point overflows. */
#define COMPATIBLE_RADIUS_LIMIT 0x1p24
#define EXACT_RADIUS_LIMIT 0x1p34

static float six_decimals(double value)
{
    return (float)(rint((double)(float)value * 1e6) / 1e6);
}

void orbit_table(float table[2 * ORBIT_TABLE_SIZE])
{
    for (int k = 0; k < ORBIT_TABLE_SIZE; k++) {
        double angle = (double)(ORBIT_TURN * (float)k) / 64;
        table[2 * k] = six_decimals(sin(angle));
        table[2 * k + 1] = six_decimals(cos(angle));
    }
}

void orbit_sampling_init(struct orbit_sampling *sampling, enum resampler resampler, uint32_t samples,
                         double interval)
{
    *sampling = (struct orbit_sampling){.resampler = resampler, .samples = samples, .interval = interval};
    sampling->step = (float)interval;
    sampling->rate = 1 / sampling->step;
    orbit_table(sampling->table);
}

/* The official results depend on the last bit of one C library's sinf, so this gives that bit anywhere. */
static float compatible_sine(float angle)
{
    double quarters = round(angle / G_PI_2), r = angle - quarters * G_PI_2, q = r * r;
    int quadrant = (int)quarters & 3;
    double value;
    if (quadrant & 1)
        value =
            1 + q * (-0.49999999725108224 +
                     q * (0.041666623324344516 + q * (-0.001388676379437604 + q * 2.4390450703564542e-5)));
    else
        value =
            r * (1 + q * (-0.16666654943701084 + q * (0.008332178146138854 - q * 0.00019517298981385725)));
    return (float)(quadrant & 2 ? -value : value);
}

static uint64_t fixed_turns(long double turns)
{
    long double fraction = turns - floorl(turns);
    return fraction < 1 ? (uint64_t)ldexpl(fraction, 64) : 0;
}

/* How far beyond the last input sample output sample i lies. */
static double overshoot(const struct orbit *orbit, const struct orbit_sampling *sampling, uint32_t i)
{
    double last = sampling->samples - 1;
    if (sampling->resampler == RESAMPLER_COMPATIBLE) {
        int32_t entry;
        float delay =
            orbit_compatible_delay(orbit, i, sampling->step, sampling->rate, sampling->table, &entry);
        return (double)((float)i - delay) - last;
    }
    uint32_t knot = i - i % ORBIT_RUN;
    int64_t before = orbit_exact_delay(orbit, knot), after = orbit_exact_delay(orbit, knot + ORBIT_RUN);
    int64_t delay = before + (((after - before) * (int64_t)(i - knot)) >> 5);
    return i - last - ldexp((double)delay, -24);
}

/* The last sample whose position is before the last input sample, or 0. Rounding keeps positions from rising
 * steadily, which rules out bisection; but they stay within `roughness` samples of a curve whose slope is
 * near 1, so a large overshoot proves that the samples just before overshoot as well. */
static uint32_t find_length(const struct orbit *orbit, const struct orbit_sampling *sampling,
                            double roughness)
{
    for (int64_t i = sampling->samples - 1; i > 0;) {
        double over = overshoot(orbit, sampling, (uint32_t)i);
        if (over < 0)
            return (uint32_t)i;
        double proven = (over - 2 * roughness) * (1 - ORBIT_SPEED_LIMIT);
        i -= proven > 0 ? 1 + (int64_t)proven : 1;
    }
    return 0;
}

static void prepare_compatible(struct orbit *orbit, const struct orbit_elements *elements,
                               const struct orbit_sampling *sampling)
{
    float period = (float)elements->period;
    orbit->omega = (float)(2 * G_PI / period);
    orbit->tau = (float)elements->radius;
    orbit->psi = (float)elements->phase;
    orbit->s0 = (orbit->tau * compatible_sine(orbit->psi)) * sampling->rate;

    /* The table's sine is off by up to 2.2e-5, the phase by a few roundings, and the position by one. */
    double largest_phase = fabsf(orbit->psi) + orbit->omega * sampling->interval * sampling->samples;
    double radius = fabsf(orbit->tau * sampling->rate);
    double roughness = radius * (3e-5 + 5e-7 * largest_phase) + sampling->samples * 0x1p-23;
    orbit->length = find_length(orbit, sampling, roughness);
}

static void prepare_exact(struct orbit *orbit, const struct orbit_elements *elements,
                          const struct orbit_sampling *sampling)
{
    orbit->phase = fixed_turns(elements->phase / (2 * M_PIl));
    orbit->phase_step = fixed_turns((long double)sampling->interval / elements->period);
    orbit->amplitude = llround(ldexp(elements->radius / sampling->interval, 26));
    orbit->offset = HIGH_PRODUCT(orbit->amplitude, orbit_sine(orbit->phase));
    orbit->length = find_length(orbit, sampling, 0.01);
}

bool orbit_prepare(struct orbit *orbit, const struct orbit_elements *elements,
                   const struct orbit_sampling *sampling, GError **error)
{
    bool compatible = sampling->resampler == RESAMPLER_COMPATIBLE;
    double radius_limit = (compatible ? COMPATIBLE_RADIUS_LIMIT : EXACT_RADIUS_LIMIT) * sampling->interval;
    if (!(elements->period >= sampling->interval && elements->period <= G_MAXFLOAT))
        return error_set(error, ERROR_VALUE, "a period of %g s makes no sense for samples %g s apart",
                         elements->period, sampling->interval);
    if (!(fabs(elements->phase) <= PHASE_LIMIT))
        return error_set(error, ERROR_VALUE, "the phase %g is beyond the limit of %g radians",
                         elements->phase, PHASE_LIMIT);
    double speed = fabs(elements->radius) * 2 * G_PI / elements->period;
    if (!(speed <= ORBIT_SPEED_LIMIT))
        return error_set(error, ERROR_VALUE, "the orbit moves at %.3g of the speed of light; the limit is %g",
                         speed, ORBIT_SPEED_LIMIT);
    if (fabs(elements->radius) > radius_limit)
        return error_set(error, ERROR_VALUE, "the radius %g is beyond this series' limit of %g light-seconds",
                         elements->radius, radius_limit);

    *orbit = (struct orbit){0};
    (compatible ? prepare_compatible : prepare_exact)(orbit, elements, sampling);
    return orbit->length > 0 || error_set(error, ERROR_VALUE, "the orbit leads outside the series");
}
