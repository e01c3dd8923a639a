/* The resamplers' tables, indices and lengths. */
#include "backends/orbit_prepare.h"
#include "tests/unit/unit.h"

#define ARECIBO_SAMPLES 4194304
#define ARECIBO_INTERVAL (65.47619047619051 * 1e-6)

static uint32_t source(const struct orbit *orbit, const struct orbit_sampling *sampling, uint32_t i)
{
    return orbit_source(orbit, i, sampling->resampler, sampling->samples, sampling->step, sampling->rate,
                        sampling->table);
}

static void table_has_the_official_quirks(G_GNUC_UNUSED void **state)
{
    float table[2 * ORBIT_TABLE_SIZE];
    orbit_table(table);
    assert_true(table[2 * 30] == 0.195091f && table[2 * 35] == -0.290284f);
    assert_true(table[2 * 39 + 1] == -0.773011f && table[2 * 60 + 1] == 0.923879f);
}

static void indices_are_the_official_ones(G_GNUC_UNUSED void **state)
{
    static const struct {
        struct orbit_elements elements;
        float omega, s0;
        uint32_t length, source_of_3000000;
        uint64_t sum;
    } cases[] = {
        {{1000, 0, 0}, 0.00628318544f, 0, 4194302, 3000000, 8796082536451},
        {{1462.994097917309, 0.192481315985, 1.753485476554},
         0.00429474423f,
         2890.79395f,
         4192022,
         3001368,
         8790314069919},
        {{1123.152005223161, 0.058725327961, 1.135411606954},
         0.0055942433f,
         813.222595f,
         4193895,
         3000107,
         8794570638981},
    };
    struct orbit_sampling sampling;
    orbit_sampling_init(&sampling, RESAMPLER_COMPATIBLE, ARECIBO_SAMPLES, ARECIBO_INTERVAL);
    assert_true(sampling.step == 6.54761898e-05f && sampling.rate == 15272.7275f);
    for (size_t c = 0; c < G_N_ELEMENTS(cases); c++) {
        struct orbit orbit;
        assert_true(orbit_prepare(&orbit, &cases[c].elements, &sampling, NULL));
        assert_true(orbit.omega == cases[c].omega && orbit.s0 == cases[c].s0);
        assert_int_equal(orbit.length, cases[c].length);
        assert_int_equal(source(&orbit, &sampling, 3000000), cases[c].source_of_3000000);
        uint64_t sum = 0;
        for (uint32_t i = 0; i < orbit.length; i++)
            sum += source(&orbit, &sampling, i);
        assert_int_equal(sum, cases[c].sum);
    }
}

static struct orbit_elements random_orbit(GRand *random, double longest_log)
{
    double period = pow(10, g_rand_double_range(random, 0, longest_log));
    double speed = ORBIT_SPEED_LIMIT * pow(10, g_rand_double_range(random, -3, -0.001));
    return (struct orbit_elements){period, speed * period / (2 * G_PI), g_rand_double_range(random, -7, 7)};
}

static void length_equals_that_of_a_walk(G_GNUC_UNUSED void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 2000; round++) {
        struct orbit_sampling sampling;
        uint32_t samples = (uint32_t)exp2(g_rand_double_range(random, 12, 24));
        orbit_sampling_init(&sampling, RESAMPLER_COMPATIBLE, samples, ARECIBO_INTERVAL);
        struct orbit_elements elements = random_orbit(random, 5.5);
        struct orbit orbit;
        assert_true(orbit_prepare(&orbit, &elements, &sampling, NULL));
        uint32_t i = samples - 1;
        int32_t entry;
        while ((float)i -
                   orbit_compatible_delay(&orbit, i, sampling.step, sampling.rate, sampling.table, &entry) >=
               (float)(samples - 1))
            i--;
        assert_int_equal(orbit.length, i);
    }
}

static double true_position(const struct orbit_elements *orbit, uint32_t i)
{
    double angle = 2 * G_PI / orbit->period * i * ARECIBO_INTERVAL + orbit->phase;
    return i - orbit->radius * (sin(angle) - sin(orbit->phase)) / ARECIBO_INTERVAL;
}

static void exact_resampler_follows_the_true_orbit(G_GNUC_UNUSED void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    struct orbit_sampling sampling;
    orbit_sampling_init(&sampling, RESAMPLER_EXACT, 1u << 28, ARECIBO_INTERVAL);
    double last = sampling.samples - 1, slack = 2e-3;
    for (int round = 0; round < 2000; round++) {
        struct orbit_elements elements = random_orbit(random, 7);
        struct orbit orbit;
        assert_true(orbit_prepare(&orbit, &elements, &sampling, NULL));
        uint32_t i = (uint32_t)g_rand_int_range(random, 0, (int32_t)orbit.length);
        assert_true(fabs(source(&orbit, &sampling, i) - true_position(&elements, i)) < 0.5 + slack);
        assert_true(true_position(&elements, orbit.length) < last + slack);
        assert_true(orbit.length == last || true_position(&elements, orbit.length + 1) > last - slack);
    }
}

static void senseless_orbits_are_refused(G_GNUC_UNUSED void **state)
{
    static const struct orbit_elements bad[] = {{0, 0, 0},      {-1000, 0, 0},  {NAN, 0, 0},
                                                {1e39, 0, 0},   {1000, 3.2, 0}, {1000, NAN, 0},
                                                {1000, 0, 1e9}, {1e9, 1e4, 0}};
    struct orbit_sampling sampling;
    orbit_sampling_init(&sampling, RESAMPLER_COMPATIBLE, ARECIBO_SAMPLES, ARECIBO_INTERVAL);
    struct orbit orbit;
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
        assert_false(orbit_prepare(&orbit, &bad[i], &sampling, NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(table_has_the_official_quirks),
        cmocka_unit_test(indices_are_the_official_ones),
        cmocka_unit_test(length_equals_that_of_a_walk),
        cmocka_unit_test(exact_resampler_follows_the_true_orbit),
        cmocka_unit_test(senseless_orbits_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
