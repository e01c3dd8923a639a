/* A GPU back end's stages against a reference: the whitened series, the power, the hits and the screen.
 *
 * By default that is OpenCL against the cpu back end, at lengths that cover each kind of kernel.
 * `test_gpu BACKEND` takes every length of the fused transform, against that back end's own library path. */

#include <dlfcn.h>
#include <math.h>
#include <string.h>

#include "backends/backend.h"
#include "backends/kernels/channels.h"
#include "backends/orbit_prepare.h"
#include "common/file.h"
#include "tests/unit/unit.h"

#define TEMPLATES 3
#define EDGE 50
#define LOUD 1100 /* a tone beyond what real thresholds let the screen take */
#define INTERVAL 6.4e-5
#define SCREEN_RELATIVE_ERROR 0.002
#define SCREEN_ABSOLUTE_ERROR 0.02
#define SCREEN_RMS_ERROR 0.002
#define SCREEN_SUM_ERROR 0.0105F
#define FILTER_BANK_ERROR 0.03
#define FILTER_BANK_LEAK 0.0015 /* of the brightest line's amplitude */

struct scene {
    const char *name;
    uint32_t padded, samples;
    enum resampler resampler;
    uint32_t box; /* 0: no whitening */
    float pulsar; /* amplitude, in units of the noise */
    bool screen;
    float hum;     /* the power of a pure tone */
    bool two_pass; /* the screen, instead of the filter bank */
    bool glare;    /* the tone lies beyond the last channel */
};

struct side {
    const struct backend *backend;
    struct device *device;
    struct job *job;
};

static const char *tested = "opencl", *reference = "cpu";

static void check(bool succeeded, GError *const *error)
{
    if (!succeeded)
        fail_msg("%s", (*error)->message);
}

static struct side open_side(const char *name, struct device_options options, const struct job_spec *spec)
{
    g_autofree char *relative = g_strdup_printf("../../backends/%s.so", name),
                    *path = file_beside_program(relative);
    void *module = dlopen(path, RTLD_NOW);
    if (!module)
        fail_msg("%s", dlerror());
    struct side side = {.backend = dlsym(module, BACKEND_SYMBOL)};
    GError *error = NULL;
    side.device = side.backend->open(0, &options, &error);
    check(side.device, &error);
    side.job = side.backend->job_create(side.device, spec, &error);
    check(side.job, &error);
    struct outcome outcome;
    for (uint32_t step = 0; step < side.backend->job_setup_steps(side.job); step++)
        check(side.backend->enqueue(side.job, &(struct batch){BATCH_SETUP, step, 1}, &error) &&
                  side.backend->finish(side.device, SYNC_BLOCK, &outcome, &error),
              &error);
    return side;
}

static void close_side(const struct side *side)
{
    side->backend->job_destroy(side->job);
    side->backend->close(side->device);
}

/* The root mean square of the difference, against that of the reference. */
static double relative_error(const float *got, const float *expected, size_t count)
{
    double error = 0, norm = 0;
    for (size_t i = 0; i < count; i++) {
        error += pow((double)got[i] - expected[i], 2);
        norm += pow(expected[i], 2);
    }
    return sqrt(error / norm);
}

/* Noise on a large offset and a slow drift, which make the padding value matter. */
static float *make_series(const struct scene *scene, const struct orbit *orbit,
                          const struct orbit_sampling *sampling)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(scene->padded);
    float *series = g_new(float, scene->samples);
    for (uint32_t i = 0; i < scene->samples; i++)
        series[i] = (float)(3 + 2.0 * i / scene->samples + g_rand_double_range(random, -sqrt(3), sqrt(3)));
    for (uint32_t i = 0; scene->pulsar > 0 && i < orbit->length; i++) {
        if (fmod(i * 0.00712345, 1) < 0.05)
            series[orbit_source(orbit, i, scene->resampler, scene->samples, sampling->step, sampling->rate,
                                sampling->table)] += scene->pulsar;
    }
    double amplitude = 2 * sqrt((double)scene->hum / scene->samples),
           turns = scene->glare ? 0.4375 : 12345.0 / scene->padded;
    for (uint32_t i = 0; scene->hum > 0 && i < scene->samples; i++)
        series[i] += (float)(amplitude * sin(2 * G_PI * turns * i));
    return series;
}

/* The largest sum of each level and bin; a doubtful template shows in *doubtful. */
static float *search(const struct side *side, const struct batch *batch, uint32_t bins, uint32_t *doubtful)
{
    GError *error = NULL;
    struct outcome outcome = {0};
    check(side->backend->enqueue(side->job, batch, &error) &&
              side->backend->finish(side->device, SYNC_SPIN, &outcome, &error),
          &error);
    assert_false(outcome.overflowed);
    float *best = g_new0(float, (size_t)BACKEND_LEVELS *bins);
    for (const struct hit *hit = outcome.hits; hit < outcome.hits + outcome.hit_count; hit++) {
        assert_in_range(hit->template_index, batch->first, batch->first + batch->count - 1);
        if (isinf(hit->sum))
            ++*doubtful;
        else
            best[hit->level * bins + hit->bin] = fmaxf(best[hit->level * bins + hit->bin], hit->sum);
    }
    return best;
}

/* Every expected sum that is clear of the threshold must be there, and nothing else may be. */
static void compare_hits(const float *got, const float *expected, const struct batch *batch, uint32_t bins,
                         float tolerance)
{
    uint32_t matched = 0;
    double worst = 0;
    for (size_t i = 0; i < (size_t)BACKEND_LEVELS * bins; i++) {
        if (got[i] > 0 && expected[i] > 0) {
            worst = fmax(worst, fabsf(got[i] / expected[i] - 1));
            matched++;
        } else if (got[i] + expected[i] > batch->thresholds[i / bins] * (1 + tolerance)) {
            fail_msg("level %zu, bin %zu: %g where %g is expected", i / bins, i % bins, got[i], expected[i]);
        }
    }
    print_message("  %u hits, largest error %.1e\n", matched, worst);
    assert_true(matched >= 20 && worst <= tolerance);
}

/* Once it has been told how bright they are, the screen vouches for the lines that it doubted. It then lists
 * every sum that no other beats, within its margin. */
static void screen_beside_bright_lines(const struct side *side, struct batch batch, const float *expected,
                                       uint32_t bins)
{
    size_t places = (size_t)BACKEND_LEVELS * bins;
    for (size_t i = 0; i < places; i++)
        batch.brightest = fmaxf(batch.brightest, expected[i]);
    GError *error = NULL;
    struct outcome outcome = {0};
    check(side->backend->enqueue(side->job, &batch, &error) &&
              side->backend->finish(side->device, SYNC_SPIN, &outcome, &error),
          &error);
    assert_false(outcome.overflowed);
    g_autofree float *upper = g_new0(float, places);
    for (uint32_t i = 0; i < outcome.hit_count; i++) {
        const struct hit *hit = &outcome.hits[i];
        size_t place = (size_t)hit->level * bins + hit->bin;
        assert_false(isinf(hit->sum));
        assert_true(hit->sum / (1 + outcome.margins[i]) <=
                    fmaxf(expected[place], batch.thresholds[hit->level]));
        assert_true(hit->sum > 0.8F * expected[place]); /* or the exact search has beaten it */
        upper[place] = fmaxf(upper[place], hit->sum / (1 - outcome.margins[i]));
    }
    print_message("  %u screened hits beside a sum of %.0f\n", outcome.hit_count, batch.brightest);
    for (size_t i = 0; i < places; i++)
        assert_true(upper[i] >= expected[i]);
}

static void compare_searches(const struct scene *scene, const struct side *sides, const struct job_spec *spec,
                             const struct orbit *orbits)
{
    /* Without whitening, the noise's power is its share of the padded length. */
    float noise = scene->box ? 1 : (float)scene->samples / (float)scene->padded;
    static const float thresholds[] = {10, 13, 17, 25, 38};
    struct batch batch = {BATCH_SEARCH, 7, TEMPLATES, orbits};
    for (uint32_t level = 0; level < BACKEND_LEVELS; level++)
        batch.thresholds[level] = noise * (thresholds[level] + (float)log(scene->padded / 0x1p20) * 1.3F) *
                                  (scene->pulsar > 1 ? 30 : 1);
    uint32_t doubtful = 0;
    g_autofree float *expected = search(&sides[1], &batch, spec->fundamentals, &doubtful);
    g_autofree float *got = search(&sides[0], &batch, spec->fundamentals, &doubtful);
    compare_hits(got, expected, &batch, spec->fundamentals, 2e-4F);
    if (!scene->screen)
        return;
    batch.kind = BATCH_SCREEN;
    g_autofree float *rough = search(&sides[0], &batch, spec->fundamentals, &doubtful);
    /* In a long series the widest orbit can move the mean too far for the screen's padding. */
    uint32_t excused = scene->padded >= 1U << 23;
    assert_int_equal(doubtful > excused, scene->pulsar > 1);
    if (!doubtful)
        compare_hits(rough, expected, &batch, spec->fundamentals, SCREEN_SUM_ERROR);
    else if (scene->pulsar > 1)
        screen_beside_bright_lines(&sides[0], batch, expected, spec->fundamentals);
}

/* The screen's margin rests on this bound for every bin's amplitude, beside the brightest tone that it
 * accepts. */
static void compare_screened_power(const struct scene *scene, const struct side *side,
                                   const struct job_spec *spec, const struct orbit *orbit)
{
    g_autofree float *rough = g_new(float, spec->harmonics), *exact = g_new(float, spec->harmonics);
    GError *error = NULL;
    check(side->backend->read_screened_power(side->job, orbit, rough, &error) &&
              side->backend->read_power(side->job, orbit, exact, &error),
          &error);
    double worst = 0, squares = 0, brightest = 0;
    for (uint32_t bin = spec->first_bin; bin < spec->harmonics; bin++) {
        double off = fabsf(sqrtf(rough[bin]) - sqrtf(exact[bin]));
        worst = fmax(worst, off - SCREEN_RELATIVE_ERROR * sqrtf(exact[bin]));
        squares += off * off;
        brightest = fmax(brightest, exact[bin]);
    }
    print_message("  screen beside a power of %.0f: amplitudes off by %.4f rms, at most %.4f\n", brightest,
                  sqrt(squares / spec->harmonics), worst);
    assert_true(sqrt(squares / spec->harmonics) < SCREEN_RMS_ERROR);
    assert_true(worst < (scene->two_pass ? SCREEN_ABSOLUTE_ERROR
                                         : FILTER_BANK_ERROR + FILTER_BANK_LEAK * sqrt(brightest)));
}

/* No channel shows such a line, though it leaks into them. */
static void check_guard_against_glare(const struct scene *scene, const struct side *side,
                                      const struct orbit *orbit)
{
    GError *error = NULL;
    struct outcome outcome = {0};
    struct batch batch = {BATCH_SCREEN, 0, 1, orbit, {9, 12, 17, 25, 38}};
    check(side->backend->enqueue(side->job, &batch, &error) &&
              side->backend->finish(side->device, SYNC_SPIN, &outcome, &error),
          &error);
    bool doubtful = false, widened = false;
    for (uint32_t i = 0; i < outcome.hit_count; i++) {
        float sum = outcome.hits[i].sum;
        doubtful |= isinf(sum) != 0;
        widened |= outcome.margins[i] > 1.1F * (0.06F / sqrtf(sum) + 0.005F);
    }
    assert_true(outcome.hit_count > 0);
    assert_int_equal(doubtful, scene->hum > GLARE_DOUBTFUL);
    assert_true(doubtful || widened == (scene->hum > GLARE_LEAKY));
}

static void agrees_with_the_reference(void **state)
{
    const struct scene *scene = *state;
    struct orbit_sampling sampling;
    orbit_sampling_init(&sampling, scene->resampler, scene->samples, INTERVAL);
    static const struct orbit_elements elements[TEMPLATES] = {{700, 0.3, 1.1}, {1000, 0, 0}, {900, 2.5, 4}};
    struct orbit orbits[TEMPLATES];
    GError *error = NULL;
    for (size_t i = 0; i < TEMPLATES; i++)
        check(orbit_prepare(&orbits[i], &elements[i], &sampling, &error), &error);
    g_autofree float *series = make_series(scene, &orbits[0], &sampling);
    uint32_t edge = MAX(EDGE, (scene->box + 1) / 2), bins = scene->padded / 2 + 1;
    struct job_spec spec = {
        .series = series,
        .samples = scene->samples,
        .padded = scene->padded,
        .first_bin = scene->box ? edge : 2000,
        .fundamentals = bins / (scene->glare ? 30 : 15),
        .harmonics = scene->glare ? bins / 2 : bins - edge,
        .resampler = scene->resampler,
        .step = sampling.step,
        .rate = sampling.rate,
        .zones = &(struct median_zone){edge, bins - edge, scene->box},
        .zone_count = scene->box > 0,
        .zaps = (struct zap_bin[]){{edge + 5, 0.5F, -1}, {bins / 2, 2, 0.25F}},
        .zap_count = scene->box ? 2 : 0,
    };
    struct side sides[2] = {
        open_side(tested, (struct device_options){SCREEN_ON, .two_pass_screen = scene->two_pass}, &spec),
        open_side(reference, (struct device_options){.library_fft = true}, &spec)};
    uint32_t odd_part = scene->padded >> g_bit_nth_lsf(scene->padded, -1);
    assert_int_equal(strcmp(sides[0].backend->job_method(sides[0].job), "fused") == 0,
                     scene->padded >= 1U << 20 && odd_part <= 3);

    const float *whitened[2];
    for (size_t i = 0; i < G_N_ELEMENTS(sides); i++)
        check((whitened[i] = sides[i].backend->read_series(sides[i].job, &error)) != NULL, &error);
    double worst = relative_error(whitened[0], whitened[1], spec.samples);
    print_message("  series error %.1e\n", worst);
    assert_true(worst < 3e-5);
    g_autofree float *got = g_new(float, spec.harmonics), *expected = g_new(float, spec.harmonics);
    for (size_t i = 0; i < TEMPLATES; i += 2) {
        check(sides[0].backend->read_power(sides[0].job, &orbits[i], got, &error) &&
                  sides[1].backend->read_power(sides[1].job, &orbits[i], expected, &error),
              &error);
        /* One sample from the wrong place would add more than this. */
        worst =
            relative_error(got + spec.first_bin, expected + spec.first_bin, spec.harmonics - spec.first_bin);
        print_message("  power error %.1e\n", worst);
        assert_true(worst < 5e-5);
    }
    if (scene->glare)
        check_guard_against_glare(scene, &sides[0], &orbits[1]);
    else if (scene->hum > 0)
        compare_screened_power(scene, &sides[0], &spec, &orbits[1]);
    if (scene->hum < LOUD && !scene->glare)
        compare_searches(scene, sides, &spec, orbits);
    close_side(&sides[0]);
    close_side(&sides[1]);
}

static const struct scene quick[] = {
    {"2^20, whitened and screened", 1U << 20, 1U << 19, RESAMPLER_COMPATIBLE, 1000, 0.05F, true, 200},
    {"2^20, a pulsar too bright to screen", 1U << 20, 1U << 19, RESAMPLER_COMPATIBLE, 3001, 1.2F, true},
    {"2^20, the two-pass screen", 1U << 20, 1U << 19, RESAMPLER_COMPATIBLE, 1000, 0.05F, true, 200, true},
    {"2^20, too bright for that", 1U << 20, 1U << 20, RESAMPLER_COMPATIBLE, 3001, 3, true, 0, true},
    {"2^20, a faint line beyond the channels", 1U << 20, 1U << 19, RESAMPLER_COMPATIBLE, 1000, .hum = 500,
     .glare = true},
    {"2^20, one that leaks", 1U << 20, 1U << 19, RESAMPLER_COMPATIBLE, 1000, .hum = 5000, .glare = true},
    {"2^20, one that blinds", 1U << 20, 1U << 19, RESAMPLER_COMPATIBLE, 1000, .hum = 1e5F, .glare = true},
    {"3 * 2^19, the longest .tim, screened", 3U << 19, 605393, RESAMPLER_EXACT, 1000, 0.05F, true, 200},
    {"3 * 2^19, odd length, exact resampler", 3U << 19, 1000003, RESAMPLER_EXACT, 0, 0, false},
    {"3 * 2^21, radix 32", 3U << 21, 1U << 21, RESAMPLER_COMPATIBLE, 0, 0, false},
    {"the library's transform", 2 * 3 * 5 * 5 * 4099, 300001, RESAMPLER_EXACT, 500, 0, false},
};

static struct scene *every_length(size_t *count)
{
    GArray *scenes = g_array_new(FALSE, FALSE, sizeof(struct scene));
    g_array_append_vals(scenes, quick, G_N_ELEMENTS(quick));
    for (uint32_t padded = 1U << 20; padded <= 1U << 25;
         padded = padded % 3 ? padded / 2 * 3 : padded / 3 * 4) {
        struct scene both[] = {
            {g_strdup_printf("%u, padded", padded), padded, padded / 3, RESAMPLER_COMPATIBLE, 1000, 0.02F,
             true, 200},
            {g_strdup_printf("%u, full", padded), padded, padded - 7, RESAMPLER_EXACT, 0, 0, false},
        };
        g_array_append_vals(scenes, both, G_N_ELEMENTS(both));
        both[0].name = g_strdup_printf("%u, loud", padded);
        both[0].hum = LOUD;
        g_array_append_vals(scenes, both, 1);
        /* Every kind of channel, and the other screen. */
        static const double shares[] = {0.25, 0.385, 0.5, 1, 0.34};
        for (size_t i = 0; i < G_N_ELEMENTS(shares); i++) {
            bool two_pass = i + 1 == G_N_ELEMENTS(shares);
            struct scene scene = both[0];
            scene.name = g_strdup_printf("%u, %g%s", padded, shares[i], two_pass ? ", two-pass" : "");
            scene.samples = (uint32_t)(shares[i] * padded);
            scene.resampler = RESAMPLER_EXACT;
            scene.hum =
                shares[i] < 0.3 ? 30 : 200; /* padding widens the tone, and its hits must fit the list */
            scene.two_pass = two_pass;
            g_array_append_val(scenes, scene);
        }
    }
    *count = scenes->len;
    return (struct scene *)g_array_free(scenes, FALSE);
}

int main(int argc, char **argv)
{
    size_t count = G_N_ELEMENTS(quick);
    const struct scene *scenes = argc > 1 ? every_length(&count) : quick;
    if (argc > 1)
        tested = reference = argv[1];
    if (argc > 2)
        cmocka_set_test_filter(argv[2]);
    g_autofree struct CMUnitTest *tests = g_new0(struct CMUnitTest, count);
    for (size_t i = 0; i < count; i++)
        tests[i] = (struct CMUnitTest){scenes[i].name, agrees_with_the_reference,
                                       .initial_state = (void *)&scenes[i]};
    return _cmocka_run_group_tests("gpu", tests, count, NULL, NULL);
}
