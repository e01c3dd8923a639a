#include "workunits/astronomy/fold.h"

#include <math.h>

#include "workunits/astronomy/spin.h"
#include "workunits/input/sky.h"

#define LEAST_BINS 8
#define BASELINE_S 0.5  /* drifts slower than about this, or than a turn, are removed */
#define DRIFT_LIMIT 0.6 /* turns over the observation; an unpadded search is off by up to a half */
#define DRIFT_STEPS 60
#define DAY 86400.0L

struct stack {
    unsigned bins;
    double sums[FOLD_SLICES][FOLD_BIN_LIMIT], counts[FOLD_SLICES][FOLD_BIN_LIMIT];
    double deviation; /* of a sample */
};

static void stack_samples(struct stack *stack, const float *samples, const struct series *series,
                          const struct orbit_elements *orbit, double frequency)
{
    double interval = series->interval_us * 1e-6, omega = 2 * G_PI / orbit->period, start = sin(orbit->phase);
    double squares = 0, delay = 0;
    *stack =
        (struct stack){.bins = (unsigned)fmax(fmin(1 / (frequency * interval), FOLD_BIN_LIMIT), LEAST_BINS)};
    for (uint32_t i = 0; i < series->count; i++) {
        /* The pulsar's time for this sample. The last one's delay is so near that one step finds it. */
        if (orbit->radius != 0)
            delay = orbit->radius * (sin(omega * (i * interval + delay) + orbit->phase) - start);
        double turns = frequency * (i * interval + delay);
        unsigned slice = (unsigned)((uint64_t)i * FOLD_SLICES / series->count);
        unsigned bin = (unsigned)fmin((turns - floor(turns)) * stack->bins, stack->bins - 1);
        stack->sums[slice][bin] += samples[i];
        stack->counts[slice][bin]++;
        squares += (double)samples[i] * samples[i];
    }
    stack->deviation = fmax(sqrt(squares / series->count), DBL_MIN);
}

/* The profile if the pulse drifts by so many turns over the observation. Returns its sum of squares. */
static double add_slices(const struct stack *stack, double drift, double *profile)
{
    double squares = 0;
    for (unsigned bin = 0; bin < stack->bins; bin++) {
        double sum = 0, count = 0;
        for (unsigned slice = 0; slice < FOLD_SLICES; slice++) {
            long shift = lround(drift * stack->bins * ((slice + 0.5) / FOLD_SLICES - 0.5));
            unsigned from = (unsigned)(bin + stack->bins + shift) % stack->bins;
            sum += stack->sums[slice][from];
            count += stack->counts[slice][from];
        }
        profile[bin] = sum / (stack->deviation * sqrt(fmax(count, 1)));
        squares += profile[bin] * profile[bin];
    }
    return squares;
}

static double best_drift(const struct stack *stack)
{
    double best = 0, profile[FOLD_BIN_LIMIT], most = add_slices(stack, 0, profile);
    for (int step = -DRIFT_STEPS; step <= DRIFT_STEPS; step++) {
        double drift = DRIFT_LIMIT * step / DRIFT_STEPS, squares = add_slices(stack, drift, profile);
        if (squares > most) {
            most = squares;
            best = drift;
        }
    }
    return best;
}

void fold_series(struct fold *fold, const struct series *series, const struct result_line *line)
{
    double duration = series->count * series->interval_us * 1e-6,
           frequency = fmax(line->frequency, 1 / duration);
    g_autofree float *flat = g_new(float, series->count);
    double rate = 1e6 / series->interval_us;
    series_remove_baseline(series->samples, series->count, rate / frequency, BASELINE_S * rate, flat);
    g_autofree struct stack *stack = g_new(struct stack, 1);
    stack_samples(stack, flat, series, &line->orbit, frequency);
    *fold = (struct fold){.frequency = frequency - best_drift(stack) / duration};
    stack_samples(stack, flat, series, &line->orbit, fold->frequency);

    double profile[FOLD_BIN_LIMIT] = {0};
    add_slices(stack, 0, profile);
    unsigned bins = fold->bins = stack->bins, peak = 0;
    for (unsigned bin = 0; bin < bins; bin++)
        peak = profile[bin] > profile[peak] ? bin : peak;
    for (unsigned bin = 0; bin < bins; bin++) {
        unsigned from = (bin + peak + bins - bins / 2) % bins;
        fold->profile[bin] = profile[from];
        for (unsigned slice = 0; slice < FOLD_SLICES; slice++)
            fold->slices[slice][bin] =
                stack->sums[slice][from] / (stack->deviation * sqrt(fmax(stack->counts[slice][from], 1)));
    }
}

static void append_orbit(GString *text, const struct orbit_elements *orbit, long double start_mjd)
{
    g_string_append_printf(
        text, "BINARY    BT\nPB        %.15Lg\nA1        %.15g\nT0        %.15Lf\nE         0\nOM        0\n",
        orbit->period / DAY, fabs(orbit->radius), start_mjd + spin_node(orbit) / DAY);
}

char *fold_parameters(const struct series *series, const struct orbit_elements *orbit, double frequency)
{
    if (!formats_is_einstein(series->format) && !(series->barycentred && series->start_mjd > 0))
        return NULL;
    g_autofree char *ascension = sky_format(series->right_ascension),
                    *declination = sky_format(series->declination);
    g_auto(GStrv) hours = g_strsplit(ascension, ":", 3), degrees = g_strsplit(declination, ":", 3);
    GString *text = g_string_new(NULL);
    if (!series->barycentred)
        g_string_append(
            text, "# The series is not marked as barycentred: F0 and the epochs may be the telescope's.\n");
    if (orbit->radius != 0)
        g_string_append(
            text, "# The orbit is a template that fits this observation, and may not hold beyond it.\n");
    g_string_append_printf(
        text, "PSRJ      J%s%s%s%s%s\nRAJ       %s\nDECJ      %s\nF0        %.12f\nPEPOCH    %.15Lf\n",
        hours[0], hours[1], series->declination < 0 ? "" : "+", degrees[0], degrees[1], ascension,
        declination, frequency, series->start_mjd);
    g_string_append_printf(text, "DM        %.10g\n",
                           isfinite(series->dispersion_measure) ? series->dispersion_measure : 0);
    if (orbit->radius != 0)
        append_orbit(text, orbit, series->start_mjd);
    return g_string_free(g_string_append(text, "UNITS     TDB\n"), FALSE);
}
