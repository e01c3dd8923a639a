/* A signal is gain(t) * profile(phase(t)). The profile comes from folding, and the gain and the phase from
 * least squares, in turn, until the residue stops falling. */
#include "workunits/cleaning/subtract.h"

#include <math.h>
#include <string.h>

#include "workunits/cleaning/knots.h"
#include "workunits/cleaning/track.h"

#define KNOTS 2048
#define BINS 4096
#define HARMONIC_LIMIT 512
#define DEGREE_LIMIT 96
#define STIFF_DEGREE 6
#define STEP_LIMIT 40
#define LEAST_TURNS 3
#define LEAST_BASELINE 64 /* samples */

/* Powers, in units of the noise's. */
#define KEPT_POWER 3  /* a weaker harmonic is left in the series */
#define SURE_POWER 9  /* a weaker one does not steer the phase */
#define QUIET_RUN 20  /* after so many of those, there are no more */
#define LEAST_GAIN 10 /* a step that takes out less is the last */
#define BRIGHT_PATH 300

struct model {
    double frame[KNOTS + 1];                  /* the phase that the suspect has, in turns */
    double lag[KNOTS + 1], gain[KNOTS + 1];   /* what the fit adds to that, and multiplies the profile by */
    float profile[BINS + 1], slope[BINS + 1]; /* the slope is per turn */
    uint32_t leading;                         /* the lowest of its strong harmonics, or 0 */
    double squares;                           /* of the residue */
};

struct fit {
    struct series *series;
    struct knots knots;
    double turns;           /* of the signal, over the whole series */
    float *rough, *residue; /* the series less the model, before and after its baseline is removed */
    double white;           /* the variance of the residue's fast part */
    double cosines[BINS];
};

/* A model at one sample. */
struct point {
    double gain, profile, slope;
    uint32_t bin; /* the nearest */
};

static inline struct point point_at(const struct model *model, uint32_t knot, double part)
{
    double first = model->frame[knot] + model->lag[knot];
    double turns = first + part * (model->frame[knot + 1] + model->lag[knot + 1] - first);
    uint32_t fine = (uint32_t)llrint(turns * 0x1p28) % (1U << 28), bin = fine >> 16;
    double share = (fine & 0xffff) * 0x1p-16;
    return (struct point){model->gain[knot] + part * (model->gain[knot + 1] - model->gain[knot]),
                          model->profile[bin] + share * (model->profile[bin + 1] - model->profile[bin]),
                          model->slope[bin], (bin + (share >= 0.5)) % BINS};
}

#define EACH_SAMPLE(knots, knot, i)                                                                          \
    for (uint32_t(knot) = 0, (i) = 0; (knot) + 1 < (knots).count; (knot)++)                                  \
        for (uint32_t end = (i) + knots_span(&(knots), knot); (i) < end; (i)++)

static inline double part_of(const struct fit *fit, uint32_t knot, uint32_t i)
{
    return (double)(i - knot * fit->knots.spacing) / fit->knots.spacing;
}

static void add_model(const struct fit *fit, const struct model *model, double factor, float *sum)
{
    EACH_SAMPLE(fit->knots, knot, i)
    {
        struct point point = point_at(model, knot, part_of(fit, knot, i));
        sum[i] = (float)(fit->series->samples[i] + factor * point.gain * point.profile);
    }
}

static void find_residue(struct fit *fit, struct model *model)
{
    uint32_t count = fit->series->count;
    add_model(fit, model, -1, fit->rough);
    series_remove_baseline(fit->rough, count, count / fit->turns, LEAST_BASELINE, fit->residue);
    double squares = 0, steps = 0;
    for (uint32_t i = 1; i < count; i++) {
        double step = fit->residue[i] - fit->residue[i - 1];
        squares += (double)fit->residue[i] * fit->residue[i];
        steps += step * step;
    }
    model->squares = squares + DBL_MIN;
    fit->white = fmin(squares, steps / 2) / count + DBL_MIN;
}

struct folded {
    double sums[BINS], weights[BINS], weight;
};

/* Fits one wave to what is left of the sums. `shift` is in bins. Returns the squares that it explains. */
static double fit_wave(const struct fit *fit, struct folded *folded, uint32_t harmonic, uint32_t shift,
                       double *amplitude)
{
    double product = 0, norm = 0;
    for (uint32_t bin = 0; bin < BINS; bin++) {
        double wave = fit->cosines[(harmonic * bin + shift) % BINS];
        product += folded->sums[bin] * wave;
        norm += folded->weights[bin] * wave * wave;
    }
    *amplitude = product / fmax(norm, 0.1 * folded->weight);
    return *amplitude * product;
}

/* One harmonic after the other, since the sampling can make two of them alike. The slope is that of those up
 * to `steering` times the leading one, which is among the first `candidates`. */
static void fit_profile(const struct fit *fit, struct model *model, uint32_t candidates, uint32_t steering)
{
    g_autofree struct folded *folded = g_new0(struct folded, 1);
    folded->weight = DBL_MIN;
    EACH_SAMPLE(fit->knots, knot, i)
    {
        struct point point = point_at(model, knot, part_of(fit, knot, i));
        folded->sums[point.bin] += point.gain * fit->residue[i];
        folded->weights[point.bin] += point.gain * point.gain;
    }
    for (uint32_t bin = 0; bin < BINS; bin++) {
        folded->sums[bin] += folded->weights[bin] * model->profile[bin];
        folded->weight += folded->weights[bin];
        model->profile[bin] = model->slope[bin] = 0;
    }
    double powers[HARMONIC_LIMIT + 1] = {0}, cosines[HARMONIC_LIMIT + 1], sines[HARMONIC_LIMIT + 1], most = 0;
    /* An aliased harmonic may fall on another signal, so those must follow one another, and do not steer. */
    uint32_t unaliased = (uint32_t)fmin(fit->series->count / (2 * fit->turns), HARMONIC_LIMIT);
    for (uint32_t h = 1, sure = 0; h <= MIN(sure + (h <= unaliased ? QUIET_RUN : 2), HARMONIC_LIMIT); h++) {
        powers[h] =
            (fit_wave(fit, folded, h, 0, &cosines[h]) + fit_wave(fit, folded, h, 3 * BINS / 4, &sines[h])) /
            (2 * fit->white);
        sure = powers[h] > SURE_POWER ? h : sure;
        most = h <= candidates ? fmax(most, powers[h]) : most;
        for (uint32_t bin = 0; powers[h] > KEPT_POWER && bin < BINS; bin++) {
            double wave = cosines[h] * fit->cosines[h * bin % BINS] +
                          sines[h] * fit->cosines[(h * bin + 3 * BINS / 4) % BINS];
            model->profile[bin] += (float)wave;
            folded->sums[bin] -= folded->weights[bin] * wave;
        }
    }
    for (uint32_t h = 1; model->leading == 0 && h <= candidates; h++)
        model->leading = powers[h] >= most / 4 ? h : 0;
    for (uint32_t h = 1; h <= MIN(steering * model->leading, unaliased); h++) {
        for (uint32_t bin = 0; powers[h] > SURE_POWER && bin < BINS; bin++)
            model->slope[bin] += (float)(2 * G_PI * h *
                                         (sines[h] * fit->cosines[h * bin % BINS] +
                                          cosines[h] * fit->cosines[(h * bin + BINS / 4) % BINS]));
    }
    model->profile[BINS] = model->profile[0];
}

/* A step of Gauss and Newton's, for the gain or the lag. Where the signal is absent, the curve stays. */
static void fit_curve(const struct fit *fit, struct model *model, double *curve, uint32_t degree)
{
    uint32_t count = fit->knots.count;
    g_autofree double *pulls = g_new0(double, count), *weights = g_new0(double, count);
    double total = 0, variance = model->squares / fit->series->count;
    EACH_SAMPLE(fit->knots, knot, i)
    {
        double part = part_of(fit, knot, i);
        struct point point = point_at(model, knot, part);
        double lever = curve == model->gain ? point.profile : point.gain * point.slope;
        pulls[knot] += (1 - part) * lever * fit->residue[i];
        pulls[knot + 1] += part * lever * fit->residue[i];
        weights[knot] += (1 - part) * lever * lever;
        weights[knot + 1] += part * lever * lever;
        total += lever * lever;
    }
    if (!(total > variance))
        return;
    for (uint32_t j = 0; j < count; j++) {
        weights[j] += 1e-3 * total / count;
        curve[j] += pulls[j] / weights[j];
        weights[j] /= variance;
    }
    knots_smooth(&fit->knots, curve, weights, (uint32_t)CLAMP(fit->turns / 3, 1, degree));
}

/* The low harmonics steer first, since only they are in step while the phase is far off. A neighbour of
 * theirs would bend a supple curve, so that has only `degree` until all harmonics steer. */
static void refine(struct fit *fit, struct model *model, uint32_t candidates, uint32_t degree)
{
    uint32_t steering = 1;
    find_residue(fit, model);
    for (int step = 0; step < STEP_LIMIT; step++, steering = MIN(4 * steering, HARMONIC_LIMIT)) {
        double before = model->squares;
        fit_profile(fit, model, candidates, steering);
        find_residue(fit, model);
        fit_curve(fit, model, model->lag, steering < HARMONIC_LIMIT ? degree : DEGREE_LIMIT);
        find_residue(fit, model);
        if (steering < HARMONIC_LIMIT)
            continue;
        fit_curve(fit, model, model->gain, DEGREE_LIMIT);
        find_residue(fit, model);
        if (!(before - model->squares > 2 * LEAST_GAIN * fit->white))
            break;
    }
}

static void begin_model(const struct fit *fit, struct model *model, const struct suspect_signal *signal)
{
    const struct orbit_elements *orbit = &signal->orbit;
    *model = (struct model){0};
    for (uint32_t j = 0; j < fit->knots.count; j++) {
        double arrival = (double)j * fit->knots.spacing * fit->series->interval_us * 1e-6, own = arrival;
        for (int step = 0; step < 6; step++)
            own = arrival +
                  orbit->radius * (sin(2 * G_PI * own / orbit->period + orbit->phase) - sin(orbit->phase));
        model->frame[j] = signal->frequency * own;
        model->gain[j] = 1;
    }
}

/* Gives a fresh model the lag of the line at this harmonic, and returns the power along its path. */
static double follow(struct fit *fit, struct model *model, uint32_t harmonic, double reach)
{
    uint32_t count = fit->knots.count - 1;
    reach = fmin(fmin(reach, TRACK_MOST_REACH), fmin(fit->turns / 2, count / 3.0));
    if (reach < TRACK_LEAST_REACH)
        return 0;
    find_residue(fit, model);
    g_autofree double complex *waves = g_new0(double complex, count);
    EACH_SAMPLE(fit->knots, knot, i)
    {
        uint32_t bin = harmonic * point_at(model, knot, part_of(fit, knot, i)).bin;
        waves[knot] +=
            fit->residue[i] * (fit->cosines[bin % BINS] + I * fit->cosines[(bin + BINS / 4) % BINS]);
    }
    double power = track_line(waves, count, reach, model->lag) / (fit->white * fit->series->count);
    for (uint32_t j = 0; j <= count; j++)
        model->lag[j] /= harmonic;
    model->leading = harmonic;
    return power;
}

/* Returns whether there is a signal within the suspect's reach. The fit could stray to a neighbour. */
static bool fit_expected(struct fit *fit, struct model *model, const struct suspect_signal *signal)
{
    double reach = signal->reach * fit->turns / signal->frequency + 1;
    double power = follow(fit, model, 1, fmax(reach, 2 * TRACK_LEAST_REACH));
    if (fit->turns < LEAST_TURNS || (power > 0 && power < BRIGHT_PATH))
        return false;
    refine(fit, model, 1, DEGREE_LIMIT);
    return fabs(model->lag[fit->knots.count - 1] - model->lag[0]) < reach;
}

/* Whether the first model holds most of the second. A path can stray to a brighter neighbour, which would
 * then be subtracted without having been listed. */
static bool takes_in(const struct fit *fit, const struct model *whole, const struct model *piece)
{
    double shared = 0, own = 0;
    EACH_SAMPLE(fit->knots, knot, i)
    {
        double part = part_of(fit, knot, i);
        struct point a = point_at(whole, knot, part), b = point_at(piece, knot, part);
        shared += a.gain * a.profile * b.gain * b.profile;
        own += b.gain * b.profile * b.gain * b.profile;
    }
    return 2 * shared >= own;
}

/* The better of a fit from the suspect's own phase and one from that of its strongest line; or NULL. */
static struct model *fit_signal(struct fit *fit, const struct suspect_signal *signal)
{
    g_autofree struct model *plain = g_new(struct model, 1), *followed = g_new(struct model, 1);
    begin_model(fit, plain, signal);
    if (signal->reach > 0)
        return fit_expected(fit, plain, signal) ? g_steal_pointer(&plain) : NULL;
    *followed = *plain;
    refine(fit, plain, signal->harmonics, STIFF_DEGREE);
    if (follow(fit, followed, plain->leading, INFINITY) == 0)
        return g_steal_pointer(&plain);
    refine(fit, followed, signal->harmonics, DEGREE_LIMIT);
    bool better = followed->squares < plain->squares - 10 * LEAST_GAIN * fit->white;
    return better && takes_in(fit, followed, plain) ? g_steal_pointer(&followed) : g_steal_pointer(&plain);
}

void subtract_signals(struct series *series, const struct suspect_signal *signals, uint32_t count)
{
    if (count == 0)
        return;
    g_autofree float *rough = g_new(float, series->count), *residue = g_new(float, series->count);
    g_autofree struct fit *fit = g_new(struct fit, 1);
    *fit = (struct fit){series, knots_over(series->count, KNOTS), .rough = rough, .residue = residue};
    for (uint32_t bin = 0; bin < BINS; bin++)
        fit->cosines[bin] = cos(2 * G_PI * bin / BINS);

    /* Each is fitted afresh once the others are gone, since they may have led it astray. */
    g_autofree struct model **models = g_new0(struct model *, count);
    for (uint32_t n = 0; n < (count > 1 ? 2 * count : 1); n++) {
        const struct suspect_signal *signal = &signals[n % count];
        struct model **model = &models[n % count];
        if (n >= count && !*model)
            continue;
        if (*model)
            add_model(fit, *model, 1, series->samples);
        g_free(*model);
        fit->turns = signal->frequency * series->count * series->interval_us * 1e-6;
        *model = fit_signal(fit, signal);
        if (*model && !isfinite((*model)->squares))
            g_clear_pointer(model, g_free);
        if (*model)
            add_model(fit, *model, -1, series->samples);
    }
    for (uint32_t i = 0; i < count; i++)
        g_free(models[i]);
}
