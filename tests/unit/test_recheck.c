/* The host's recheck against the cpu back end, which shares no transform with it. */
#include <math.h>

#include "backends/orbit_prepare.h"
#include "common/error.h"
#include "common/file.h"
#include "tests/unit/unit.h"
#include "workunits/engine/module.h"
#include "workunits/results/recheck.h"
#include "workunits/results/toplist.h"

enum { EDGE = 50, CHECKED = 3 };

struct scene {
    uint32_t samples, padded;
    enum resampler resampler;
    uint32_t box;  /* 0: no whitening */
    double period; /* of the orbit */
    float hum;     /* the amplitude of a pure tone */
};

struct searched {
    struct job_spec spec;
    struct median_zone zone;
    struct orbit orbit;
    float *series;
    struct toplist lists[BACKEND_LEVELS];
};

static void run_batch(const struct backend *cpu, struct device *device, struct job *job, struct batch batch,
                      struct toplist *lists)
{
    struct outcome outcome = {0};
    assert_true(cpu->enqueue(job, &batch, NULL) && cpu->finish(device, SYNC_BLOCK, &outcome, NULL));
    for (uint32_t i = 0; i < outcome.hit_count; i++)
        toplist_enter(&lists[outcome.hits[i].level], &outcome.hits[i]);
}

/* Noise on an offset and a drift, which make the padding value matter. */
static void search(struct searched *done, struct scene scene)
{
    *done = (struct searched){.zone = {EDGE, scene.padded / 2 + 1 - EDGE, scene.box},
                              .series = g_new(float, scene.samples)};
    g_autoptr(GRand) random = g_rand_new_with_seed(scene.padded);
    for (uint32_t i = 0; i < scene.samples; i++)
        done->series[i] = (float)(7 + 1.0 * i / scene.samples + g_rand_double_range(random, -3, 3) +
                                  scene.hum * sin(0.0123 * i));
    struct orbit_sampling sampling;
    orbit_sampling_init(&sampling, scene.resampler, scene.samples, 1e-3);
    struct orbit_elements elements = {scene.period, 0.002 * scene.period, 1};
    assert_true(orbit_prepare(&done->orbit, &elements, &sampling, NULL));
    done->spec = (struct job_spec){done->series,      scene.samples,    scene.padded,    EDGE,
                                   scene.padded / 20, scene.padded / 3, scene.resampler, sampling.step,
                                   sampling.rate,     &done->zone,      scene.box > 0};

    g_autofree char *path = file_beside_program("../../backends/cpu.so");
    const struct backend *cpu = module_load_file(path, NULL);
    struct device *device = cpu->open(0, &(struct device_options){0}, NULL);
    struct job *job = cpu->job_create(device, &done->spec, NULL);
    run_batch(cpu, device, job, (struct batch){BATCH_SETUP, 0, cpu->job_setup_steps(job)}, done->lists);
    run_batch(cpu, device, job, (struct batch){BATCH_SEARCH, 0, 1, &done->orbit, {4, 6, 9, 15, 25}},
              done->lists);
    assert_int_equal(recheck_suits_whitening(&done->spec), scene.box > 0);
    memcpy(done->series, cpu->read_series(job, NULL), scene.samples * sizeof(float));
    cpu->job_destroy(job);
    cpu->close(device);
}

static struct recheck recheck_of(const struct searched *done)
{
    return (struct recheck){&done->spec, done->series, tones_moments(&done->spec, done->series)};
}

static void true_sums_pass_and_others_fail(void **state)
{
    (void)state;
    static const struct scene scenes[] = {
        {1 << 17, 3 << 17, RESAMPLER_COMPATIBLE, 100, 700},  {50001, 100002, RESAMPLER_EXACT, 100, 900},
        {40000, 40000, RESAMPLER_COMPATIBLE, 0, 3},          {30000, 90000, RESAMPLER_EXACT, 0, 0.2, 5},
        {1 << 16, 3 << 16, RESAMPLER_EXACT, 100, 2000, 300}, {3000, 9000, RESAMPLER_COMPATIBLE, 0, 800},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(scenes); i++) {
        struct searched done;
        search(&done, scenes[i]);
        struct recheck recheck = recheck_of(&done);
        assert_true(!scenes[i].box || recheck_whitening(&recheck, NULL));
        for (uint32_t level = 0; level < BACKEND_LEVELS; level++) {
            const struct toplist *list = &done.lists[level];
            assert_true(list->count > 0);
            for (uint32_t k = 0; k < CHECKED; k++)
                assert_true(
                    recheck_hit(&recheck, &list->entries[k * list->count / CHECKED], &done.orbit, NULL));
            struct hit wrong = list->entries[0];
            wrong.sum *= 1.02F;
            g_autoptr(GError) error = NULL;
            assert_false(recheck_hit(&recheck, &wrong, &done.orbit, &error));
            assert_int_equal(error_kind(error), ERROR_DEVICE);
        }
        g_free(done.series);
    }
}

static void a_badly_whitened_series_fails(void **state)
{
    (void)state;
    static const float gains[] = {0, 0.5F, 4, NAN};
    for (size_t i = 0; i <= G_N_ELEMENTS(gains); i++) {
        struct searched done;
        search(&done, (struct scene){1 << 15, 3 << 15, RESAMPLER_COMPATIBLE, 100, 700});
        for (uint32_t k = 0; i < G_N_ELEMENTS(gains) && k < done.spec.samples; k++)
            done.series[k] *= gains[i];
        if (i == G_N_ELEMENTS(gains))
            done.series[1234] = 65536; /* one flipped bit */
        struct recheck recheck = recheck_of(&done);
        assert_false(recheck_whitening(&recheck, NULL));
        g_free(done.series);
    }
}

static void nothing_is_promised_of_a_constant_series(void **state)
{
    (void)state;
    g_autofree float *zeros = g_new0(float, 1 << 15);
    struct job_spec spec = {zeros, 1 << 15, 3 << 15, .zones = &(struct median_zone){50, 40000, 100},
                            .zone_count = 1};
    assert_false(recheck_suits_whitening(&spec));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(true_sums_pass_and_others_fail),
        cmocka_unit_test(a_badly_whitened_series_fails),
        cmocka_unit_test(nothing_is_promised_of_a_constant_series),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
