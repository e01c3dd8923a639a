/* The series is a few hundred pulses. Its spectrum looks like white noise of power 1, yet the host can work
 * out any bin of it from those few terms, whatever the length. So:
 *
 * - Bins from all over the device's spectrum are held against the host's.
 * - The search must report the same sums as a plain kernel finds in that spectrum, from the first and from
 *   the last place of a round.
 * - Whitening's way there and back, with gains of 1, must return the pulses. Its median and zapping are the
 *   same kernels for every shape, and the known-answer search covers them. */
#include "backends/gpu/trial.h"

#include <complex.h>
#include <math.h>

#include "backends/gpu/request.h"
#include "backends/kernels/channels.h"
#include "backends/kernels/layout.h"
#include "backends/kernels/trial.h"
#include "backends/orbit_prepare.h"
#include "common/error.h"

G_STATIC_ASSERT(sizeof(struct trial_buffer) <= sizeof(struct zap_bin) * LEAST_ZAP_CAPACITY);

#define INTERVAL 64e-6
#define SPEED 0.003    /* so that the resampler meets runs with and without a change of shift */
#define SOURCE_REACH 8 /* rounding keeps the copies of one sample closer together than this */
#define HITS_WANTED 200
#define ATTEMPTS 8

/* Of an amplitude, where the mean one is 1. The two-pass screen is off by up to 0.007, the filter bank by
 * 0.03. */
#define EXACT_TOLERANCE 2e-3
#define SCREEN_TOLERANCE 5e-2
#define RMS_TOLERANCE 4e-3 /* the most that the filter bank's margin allows for */

struct pulse {
    uint32_t place;
    double height;
};

struct trial {
    struct script script;
    struct orbit orbit;
    uint32_t pulse_count, stride; /* bin number i is 1 + i * stride, for as long as there are such bins */
    uint32_t bin_count;
    struct pulse pulses[TRIAL_PULSES];
    double complex resampled[TRIAL_BINS]; /* those bins, along the orbit */
    double padding[TRIAL_BINS];           /* the size of the part of each that the mean gives */
    struct request request;
    struct reply reply;
    struct trial_buffer buffer;
};

/* The host's side */

static double complex phasor(const struct trial *trial, uint64_t bin, uint64_t place)
{
    uint32_t padded = trial->script.args.padded;
    return cexp(-2 * G_PI * I * (double)(bin * place % padded) / padded);
}

static uint32_t bin_at(const struct trial *trial, uint32_t i)
{
    return 1 + i * trial->stride;
}

/* Adds a pulse to every `skip`-th of the chosen bins. Several chains hide the time of a multiplication. */
static void add_pulse(const struct trial *trial, struct pulse pulse, uint32_t skip, double complex *bins)
{
    enum { CHAINS = 4 };
    double complex step = phasor(trial, (uint64_t)skip * trial->stride, pulse.place), terms[CHAINS];
    terms[0] = pulse.height / sqrt(trial->script.args.padded) * phasor(trial, 1, pulse.place);
    for (uint32_t i = 1; i < CHAINS; i++)
        terms[i] = terms[i - 1] * step;
    step *= step;
    step *= step;
    for (uint32_t i = 0; i < TRIAL_BINS / skip; i += CHAINS) {
        for (uint32_t chain = 0; chain < CHAINS; chain++) {
            bins[i + chain] += terms[chain];
            terms[chain] *= step;
        }
    }
}

/* They add up to zero, so the series has no mean. */
static void choose_pulses(struct trial *trial)
{
    const struct arguments *args = &trial->script.args;
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    trial->pulse_count = MIN(args->samples / 2 * 2, TRIAL_PULSES);
    for (uint32_t i = 0; i < trial->pulse_count; i++) {
        uint64_t first = (uint64_t)i * args->samples / trial->pulse_count,
                 end = (uint64_t)(i + 1) * args->samples / trial->pulse_count;
        float height = sqrtf((float)args->padded / (float)trial->pulse_count);
        trial->pulses[i] = (struct pulse){
            .place = (uint32_t)(first + g_rand_int(random) % (end - first)),
            .height = i % 2                    ? -trial->pulses[i - 1].height
                      : g_rand_boolean(random) ? height
                                               : -height,
        };
        trial->buffer.places[TRIAL_SERIES + i] = trial->pulses[i].place;
        trial->buffer.values[TRIAL_SERIES + i] = (float)trial->pulses[i].height;
    }
}

/* The transforms' lengths have the factors 2 and 3, so a stride without them visits rows of every kind. */
static void choose_bins(struct trial *trial)
{
    uint32_t bins = trial->script.args.harmonics - 1;
    trial->bin_count = MIN(bins, TRIAL_BINS);
    trial->stride = MAX(bins / TRIAL_BINS, 1);
    while (trial->stride % 2 == 0 || trial->stride % 3 == 0)
        trial->stride--;
    for (uint32_t i = 0; i < trial->bin_count; i++) {
        trial->buffer.places[TRIAL_POWER + i] = bin_at(trial, i);
        trial->buffer.places[TRIAL_SPECTRUM + i] = 2 * bin_at(trial, i / 2 * 2) + i % 2;
    }
}

static int64_t source_of(const struct trial *trial, int64_t i)
{
    const struct arguments *args = &trial->script.args;
    return orbit_source(&trial->orbit, (uint32_t)i, args->resampler, args->samples, args->step, args->rate,
                        trial->request.table);
}

/* The orbit may drop a pulse or repeat it, which leaves a mean for the padding. */
static void resample(struct trial *trial)
{
    int64_t length = trial->orbit.length;
    double sum = 0;
    for (const struct pulse *pulse = trial->pulses; pulse < trial->pulses + trial->pulse_count; pulse++) {
        int64_t near = MIN(pulse->place, length);
        for (uint32_t i = 0; i < 4; i++) {
            near += pulse->place - source_of(trial, near);
            near = CLAMP(near, 0, length);
        }
        for (int64_t i = MAX(near - SOURCE_REACH, 0); i < MIN(near + SOURCE_REACH, length); i++) {
            if (source_of(trial, i) != pulse->place)
                continue;
            add_pulse(trial, (struct pulse){(uint32_t)i, pulse->height}, 1, trial->resampled);
            sum += pulse->height;
        }
    }
    double mean = sum / (double)length / sqrt(trial->script.args.padded);
    for (uint32_t i = 0; i < trial->bin_count; i++) {
        uint32_t bin = bin_at(trial, i);
        double complex part = mean * (1 - phasor(trial, bin, (uint64_t)length)) / (1 - phasor(trial, bin, 1));
        trial->resampled[i] -= part;
        trial->padding[i] = cabs(part);
    }
}

/* The widest search that the shape can serve, since other jobs will rely on this trial. */
static bool plan(struct trial *trial, GError **error)
{
    struct arguments *args = &trial->script.args;
    struct orbit_sampling sampling;
    orbit_sampling_init(&sampling, args->resampler, args->samples, INTERVAL);
    args->step = sampling.step;
    args->rate = sampling.rate;
    args->first_bin = 1;
    args->fundamentals = args->harmonics = trial->script.workspace->shape.fused
                                               ? MIN(args->used_columns * row_count(*args), args->padded / 2)
                                               : args->padded / 2 + 1;
    double period = 1.3 * INTERVAL * MAX(args->samples, 100);
    struct orbit_elements elements = {period, SPEED * period / (2 * G_PI), 0.4};
    if (!orbit_prepare(&trial->orbit, &elements, &sampling, error))
        return false;
    orbit_table(trial->request.table);
    choose_pulses(trial);
    choose_bins(trial);
    resample(trial);
    return true;
}

/* The sum of 2^level powers of noise that about HITS_WANTED bins exceed. */
static float threshold_for(const struct trial *trial, uint32_t level)
{
    double wanted = fmin((double)HITS_WANTED / trial->script.args.harmonics, 0.25);
    for (uint32_t quarters = 1;; quarters++) {
        double sum = quarters / 4.0, term = exp(-sum), chance = 0;
        for (uint32_t i = 1; i <= 1U << level; term *= sum / i++)
            chance += term;
        if (chance < wanted)
            return (float)sum;
    }
}

/* The device's side */

static struct gpu_buffer *buffer_of(const struct trial *trial)
{
    return trial->script.memory->zaps;
}

/* Runs what the script holds, and empties it. */
static bool run_script(struct trial *trial, GError **error)
{
    struct script *script = &trial->script;
    if (script->error) {
        g_propagate_error(error, g_steal_pointer(&script->error));
        return false;
    }
    const struct launch *launches = (const struct launch *)script->launches->data;
    uint32_t count = script->launches->len;
    for (uint32_t first = 0, end = 0; first < count; first = ++end) {
        while (end < count && launches[end].kernel)
            end++;
        if (!gpu_run_aside(script->gpu, launches + first, end - first, error) ||
            (end < count && !gpu_fft_run_aside(script->gpu, script->workspace->fft, error)))
            return false;
    }
    g_array_set_size(script->launches, 0);
    return gpu_read(script->gpu, buffer_of(trial), &trial->buffer, sizeof trial->buffer, error);
}

static void add_fill(struct trial *trial, struct gpu_buffer *buffer, uint32_t count, float value)
{
    script_plain(&trial->script, "trial_fill", count, buffer, NULL)->scale = value;
}

static void add_gather(struct trial *trial, struct gpu_buffer *from, uint32_t first, uint32_t count)
{
    script_plain(&trial->script, "trial_gather", count, from, buffer_of(trial))->first = first;
}

/* Leaves its launches in the script, to run ahead of the first search. */
static bool load_series(struct trial *trial, GError **error)
{
    struct script *script = &trial->script;
    add_fill(trial, script->memory->series, script->args.samples + 1, 0);
    script_plain(script, "trial_scatter", trial->pulse_count, script->memory->series, buffer_of(trial))
        ->first = TRIAL_SERIES;
    return gpu_write(script->gpu, buffer_of(trial), &trial->buffer, sizeof trial->buffer, error);
}

/* A round of the orbit alone, and then a full one that has it last, behind orbits of no length. */
static bool search(struct trial *trial, struct batch batch, GError **error)
{
    struct script *script = &trial->script;
    const struct workspace *workspace = script->workspace;
    bool screen = batch.kind == BATCH_SCREEN;
    struct orbit orbits[2 * PAIR_LIMIT + 1] = {trial->orbit};
    orbits[batch.count - 1] = trial->orbit;
    batch.orbits = orbits;
    size_t bytes = request_fill(&trial->request, &workspace->shape, &script->args, &batch);

    script_plain(script, "begin", 1, NULL, NULL);
    script_plain(script, "clear", LEVELS, buffer_of(trial), NULL);
    script_plain(script, "clear", BEST_WORDS, script->memory->best, NULL);
    script_before_rounds(script, screen);
    script_round(script, screen, 0, 1, 1);
    struct gpu_buffer *power = script_ordered_power(script, screen);
    add_gather(trial, power, TRIAL_POWER, trial->bin_count);
    script_plain(script, "trial_sums", script->args.harmonics, power, buffer_of(trial))->scale =
        request_gain(&workspace->shape, screen);
    if (batch.count > 1) {
        script_plain(script, "clear", BEST_WORDS, script->memory->best, NULL);
        script_round(script, screen, 0, batch.count - 1, 0);
    }
    return gpu_write(script->gpu, workspace->request, &trial->request, bytes, error) &&
           run_script(trial, error) &&
           gpu_read(script->gpu, workspace->reply, &trial->reply, sizeof trial->reply, error);
}

/* Verdicts */

static bool wrong(const struct trial *trial, const char *what, uint32_t where, double got, double expected,
                  GError **error)
{
    return error_set(error, ERROR_DEVICE,
                     "its kernels for a padded length of %u " BACKEND_WRONG ": %s %u is %.5g, not %.5g",
                     trial->script.args.padded, what, where, got, expected);
}

/* The screen pads with the series' mean, and not the template's. */
static bool check_power(const struct trial *trial, bool screen, GError **error)
{
    double squares = 0;
    for (uint32_t i = 0; i < trial->bin_count; i++) {
        double got = trial->buffer.values[TRIAL_POWER + i], expected = cabs(trial->resampled[i]);
        double excess = fabs(sqrt(got) - expected) - (screen ? trial->padding[i] : 0);
        if (!(excess <= (screen ? SCREEN_TOLERANCE : EXACT_TOLERANCE)))
            return wrong(trial, "the power in bin", bin_at(trial, i), got, expected * expected, error);
        squares += pow(fmax(excess, 0), 2);
    }
    double rms = sqrt(squares / MAX(trial->bin_count, 1));
    return rms <= RMS_TOLERANCE || wrong(trial, "the amplitudes' rms error up to bin",
                                         bin_at(trial, trial->bin_count - 1), rms, 0, error);
}

struct list {
    const struct reply_hit *hits;
    uint32_t count, index; /* only the hits of this template count */
};

/* Whether each sum of `some` is in `all`, or a larger one is, since the search may leave a bin's lesser sums
 * out. Those that rounding could take below the threshold need not be. Returns one that is not, or NULL. */
static const struct reply_hit *find_missing(struct list some, struct list all, float threshold)
{
    const float slack = 1.002F;
    for (const struct reply_hit *hit = some.hits; hit < some.hits + some.count; hit++) {
        bool found = hit->index != some.index || hit->sum < slack * threshold;
        for (const struct reply_hit *other = all.hits; !found && other < all.hits + all.count; other++)
            found = other->bin == hit->bin && other->index == all.index && slack * other->sum >= hit->sum;
        if (!found)
            return hit;
    }
    return NULL;
}

static bool check_hits(const struct trial *trial, uint32_t last, GError **error)
{
    for (uint32_t level = 0; level < LEVELS; level++) {
        float threshold = trial->request.thresholds[level];
        struct list plain = {trial->buffer.hits[level], trial->buffer.counts[level], 0};
        for (uint32_t index = 0; index <= last; index++) {
            struct list given = {trial->reply.hits[level], trial->reply.counts[level], index};
            struct list due = index == 0 || index == last ? plain : (struct list){plain.hits};
            const struct reply_hit *hit = find_missing(due, given, threshold);
            if (hit)
                return wrong(trial, "the sum reported for bin", hit->bin, 0, hit->sum, error);
            hit = find_missing(given, due, threshold);
            if (hit)
                return wrong(trial, "the sum reported for bin", hit->bin, hit->sum, 0, error);
        }
    }
    return true;
}

static uint32_t most_hits(const struct trial *trial)
{
    uint32_t most = 0;
    for (uint32_t level = 0; level < LEVELS; level++)
        most = MAX(most, MAX(trial->buffer.counts[level], trial->reply.counts[level]));
    return most;
}

/* Few pulses or much padding make the spectrum less like noise, and then the thresholds may be too low. */
static bool try_search(struct trial *trial, bool screen, GError **error)
{
    uint32_t size = shape_round_size(&trial->script.workspace->shape, screen);
    struct batch batch = {screen ? BATCH_SCREEN : BATCH_SEARCH, .count = size > 1 ? 1 + size : 1};
    for (uint32_t attempt = 0; attempt < ATTEMPTS; attempt++) {
        for (uint32_t level = 0; level < LEVELS; level++)
            batch.thresholds[level] = threshold_for(trial, level) * powf(1.5F, (float)attempt);
        if (!search(trial, batch, error) || !check_power(trial, screen, error))
            return false;
        if (most_hits(trial) <= HIT_LIMIT)
            return check_hits(trial, batch.count - 1, error);
    }
    return wrong(trial, "the count of sums in attempt", ATTEMPTS, most_hits(trial), 0, error);
}

static bool try_whitening(struct trial *trial, GError **error)
{
    struct script *script = &trial->script;
    const struct workspace *workspace = script->workspace;
    double root = sqrt(script->args.padded);
    script_to_spectrum(script);
    add_gather(trial, workspace->spectrum, TRIAL_SPECTRUM, trial->bin_count);
    add_fill(trial, workspace->gains, script->args.padded / 2 + 1, (float)(1 / root));
    add_fill(trial, script->memory->series, script->args.samples, 0);
    script_from_spectrum(script);
    add_gather(trial, script->memory->series, TRIAL_SERIES, trial->pulse_count);
    if (!run_script(trial, error))
        return false;

    double complex bins[TRIAL_BINS / 2] = {0};
    for (uint32_t i = 0; i < trial->pulse_count; i++)
        add_pulse(trial, trial->pulses[i], 2, bins);
    for (uint32_t i = 0; i < trial->bin_count; i++) {
        double got = trial->buffer.values[TRIAL_SPECTRUM + i] / root;
        double expected = i % 2 ? cimag(bins[i / 2]) : creal(bins[i / 2]);
        if (!(fabs(got - expected) <= EXACT_TOLERANCE))
            return wrong(trial, "a part of whitening's bin", bin_at(trial, i / 2 * 2), got, expected, error);
    }
    for (uint32_t i = 0; i < trial->pulse_count; i++) {
        double got = trial->buffer.values[TRIAL_SERIES + i], expected = trial->pulses[i].height;
        if (!(fabs(got / expected - 1) <= EXACT_TOLERANCE))
            return wrong(trial, "whitened sample", trial->pulses[i].place, got, expected, error);
    }
    return true;
}

bool trial_run(struct script script, GError **error)
{
    g_autofree struct trial *trial = g_new0(struct trial, 1);
    const struct shape *shape = &script.workspace->shape;
    trial->script = script;
    bool passed = plan(trial, error) && load_series(trial, error) && try_search(trial, false, error) &&
                  (!shape->screens || try_search(trial, true, error)) &&
                  (!shape->whitens || try_whitening(trial, error));
    g_clear_error(&trial->script.error);
    g_array_unref(script.launches);
    return passed;
}
