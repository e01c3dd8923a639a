/* Values that the official program passes through on a real work unit, stage by stage. */
#include <stdio.h>

#include "backends/cpu/reference.h"
#include "tests/unit/unit.h"
#include "workunits/workunit.h"

#ifndef DEFAULT_TEST_DATA
#define DEFAULT_TEST_DATA "../shared/data"
#endif
#define BEAM "p2030.20151015.G187.41-00.88.N.b2s0g0.00000"

static void check_loading(const struct workunit *unit)
{
    const struct job_spec *spec = workunit_spec(unit);
    assert_true(spec->samples == 4194304 && spec->padded == 12582912 && spec->first_bin == 500);
    assert_true(spec->fundamentals == 329552 && spec->harmonics == 5272839);
    float first[7];
    job_spec_samples(spec, 0, G_N_ELEMENTS(first), first);
    assert_true(first[0] == 68282.7109f && first[6] == 75110.9766f);
    assert_int_equal(spec->zap_count, 1155);
    assert_int_equal(workunit_template_count(unit), 6662);
    assert_true(workunit_orbits(unit)[34].s0 == 1391.62756f);
    float thresholds[BACKEND_LEVELS];
    workunit_thresholds(unit, thresholds);
    assert_true(thresholds[0] == 18.1390305f && thresholds[4] == 48.9580956f);
}

static void check_whitening(const float *series)
{
    static const struct {
        uint32_t index;
        float value;
    } expected[] = {{0, 24.4620457f},       {1, 23.9931507f},        {6, 27.3536606f},
                    {1000000, 3.39083672f}, {1000003, -1.59440112f}, {4194300, 16.7370815f},
                    {4194303, 17.6849041f}};
    for (size_t i = 0; i < G_N_ELEMENTS(expected); i++)
        assert_true(fabsf(series[expected[i].index] - expected[i].value) < 1e-4f);
}

static void check_powers(struct reference *reference, const struct orbit *orbits)
{
    static const uint32_t bins[] = {500, 1000, 10000, 100000, 329000, 1000000, 5000000};
    static const float expected[][G_N_ELEMENTS(bins)] = {
        {1.37928271f, 1.35910153f, 1.57900727f, 1.37354469f, 0.778225482f, 0.31438005f, 0.0561992228f},
        {0.324585199f, 2.57787633f, 0.295400262f, 0.321601421f, 1.30610657f, 0.249689773f, 0.0533179753f},
        {1.12871826f, 1.60990798f, 1.27521527f, 0.983124912f, 1.08287883f, 0.401584208f, 0.27391842f}};
    for (size_t orbit = 0; orbit < G_N_ELEMENTS(expected); orbit++) {
        const float *power = reference_power(reference, &orbits[orbit]);
        for (size_t i = 0; i < G_N_ELEMENTS(bins); i++)
            assert_true(fabsf(power[bins[i]] - expected[orbit][i]) < 1e-4f);
    }
}

static void stages_match_the_official_program(void **folder)
{
    g_auto(GStrv) args = g_strsplit("-i " BEAM "_1099.bin4 -l " BEAM ".zap -t stochastic_full.bank -o out "
                                    "-A 0.08 -P 3.0 -f 400.0 -W",
                                    " ", -1);
    g_autoptr(Options) options = options_parse((const char *const *)args, NULL, NULL);
    g_free(options->outputs->pdata[0]);
    options->outputs->pdata[0] = g_build_filename(g_get_tmp_dir(), "never-written.cand", NULL);
    struct workunit *unit = workunit_load(options, 0, *folder, NULL);
    assert_non_null(unit);
    check_loading(unit);

    struct reference *reference = reference_create(workunit_spec(unit), NULL);
    assert_non_null(reference);
    for (uint32_t step = 0; step < reference_setup_steps(reference); step++)
        reference_setup(reference, step);
    check_whitening(reference_series(reference));
    check_powers(reference, workunit_orbits(unit));
    reference_destroy(reference);
    workunit_free(unit);
}

int main(void)
{
    const char *data = g_getenv("PULSARD_TEST_DATA");
    g_autofree char *folder = g_build_filename(data ? data : DEFAULT_TEST_DATA, "arecibo", NULL);
    if (!g_file_test(folder, G_FILE_TEST_IS_DIR)) {
        printf("no real data in %s; set PULSARD_TEST_DATA\n", folder);
        return 77; /* Automake's code for a skipped test */
    }
    const struct CMUnitTest tests[] = {cmocka_unit_test_prestate(stages_match_the_official_program, folder)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
