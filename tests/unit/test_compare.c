/* The statistics and the verdicts of `compare`. */
#include <gsl/gsl_cdf.h>
#include <gsl/gsl_randist.h>
#include <math.h>

#include "client/base/values.h"
#include "client/compare/compare.h"
#include "tests/unit/unit.h"

/* Adds a task that starts when the one before has ended, and returns it. */
static json_t *add(json_t *records, const char *version, double gpu_s, double elapsed_s)
{
    double start = values_get_real(json_array_get(records, json_array_size(records) - 1), "ended");
    json_t *record =
        json_pack("{ss ss ss ss ss ss ss so so sf sf sf}", "task", "wu_1_0", "state", "done", "project", "P",
                  "app", "app", "app_version", version, "device", "Card", "device_id", "GPU-1", "gpu_s",
                  values_real(gpu_s), "wait_s", values_real(elapsed_s - gpu_s), "elapsed_s", elapsed_s,
                  "ended", start + elapsed_s, "fpops_est", 1e12);
    json_array_append_new(records, record);
    return record;
}

static void add_several(json_t *records, const char *version, int count, double gpu_s, double elapsed_s)
{
    for (int i = 0; i < count; i++)
        add(records, version, gpu_s * (1 + 0.002 * i), elapsed_s * (1 + 0.002 * i));
}

static json_t *compare(const json_t *records, enum grouping by)
{
    json_auto_t *answer = compare_records(records, &(struct comparison_request){by, 0.02});
    return json_incref(json_object_get(answer, "comparisons"));
}

static json_t *first_verdict(const json_t *records)
{
    json_auto_t *comparisons = compare(records, BY_VERSION);
    return json_incref(json_array_get(json_object_get(json_array_get(comparisons, 0), "verdicts"), 0));
}

static bool gives(const json_t *records, const char *word)
{
    json_auto_t *verdict = first_verdict(records);
    return g_str_equal(values_get_text(verdict, "verdict", ""), word);
}

static bool notes(const json_t *records, const char *words)
{
    json_auto_t *verdict = first_verdict(records);
    g_auto(GStrv) lines = values_to_strv(json_object_get(verdict, "notes"));
    g_autofree char *text = g_strjoinv("\n", lines);
    return strstr(text, words) != NULL;
}

static void t_agrees_with_gsl(void **state G_GNUC_UNUSED)
{
    for (int degrees = 1; degrees < 200; degrees++)
        assert_true(fabs(interval_t(degrees) / gsl_cdf_tdist_Pinv(0.975, degrees) - 1) < 0.002);
}

static void intervals_cover_the_true_ratio(void **state G_GNUC_UNUSED)
{
    gsl_rng *random = gsl_rng_alloc(gsl_rng_mt19937);
    int within = 0;
    for (int trial = 0; trial < 4000; trial++) {
        struct sample a = {0}, b = {0};
        for (int i = 0; i < 12; i++) {
            interval_add(&a, i < 5 ? 120 + gsl_ran_gaussian(random, 15) : NAN, 0);
            interval_add(&b, 100 + gsl_ran_gaussian(random, 5), 0);
        }
        struct interval ratio = interval_of_ratio(&a, &b);
        within += ratio.low <= 1.2 && 1.2 <= ratio.high;
    }
    gsl_rng_free(random);
    assert_in_range(within, 3750, 3880);
}

static void a_smaller_share_is_not_slower(void **state G_GNUC_UNUSED)
{
    json_auto_t *records = json_array();
    add_several(records, "1.9", 5, 1.67, 2.15);
    add_several(records, "1.10", 5, 1.67, 4.04);
    assert_true(gives(records, "same"));
    assert_true(
        notes(records, "different story: 1.10 takes 87.9 % longer than 1.9; it got 41 % of the card"));
}

static void more_gpu_time_is_slower_whatever_the_clock_says(void **state G_GNUC_UNUSED)
{
    json_auto_t *records = json_array();
    add_several(records, "1", 3, 10, 30);
    add_several(records, "2", 2, 12, 15);
    assert_true(gives(records, "too_few"));
    add(records, "2", 12, 15);
    assert_true(gives(records, "slower"));
    assert_true(notes(records, "different story"));
}

static json_t *with_clocks(double gpu_s, const char *clock, double mhz)
{
    json_t *records = json_array();
    add_several(records, "1", 5, 10, 10);
    add_several(records, "2", 5, gpu_s, gpu_s);
    for (size_t i = 0; i < 10; i++)
        json_object_set_new(json_array_get(records, i), clock, json_real(i < 5 ? 2000 : mhz));
    return records;
}

static bool clock_misleads(const json_t *records)
{
    json_auto_t *verdict = first_verdict(records);
    return json_is_true(json_object_get(verdict, "clock_misleads"));
}

static void a_lower_clock_is_named_and_weighed(void **state G_GNUC_UNUSED)
{
    json_auto_t *explained = with_clocks(10.5, "clock_mhz", 1600);
    assert_true(gives(explained, "slower") && clock_misleads(explained));
    assert_true(notes(explained, "clock was lower for 2: 1600 against 2000 MHz, which can add up to 25.0 %"));
    json_auto_t *beyond = with_clocks(15, "memory_clock_mhz", 1600);
    assert_true(notes(beyond, "memory clock was lower for 2") && !clock_misleads(beyond));
    json_auto_t *despite = with_clocks(11, "clock_mhz", 2200);
    assert_true(notes(despite, "clock was lower for 1: 2000 against 2200") && !clock_misleads(despite));
    json_auto_t *steady = with_clocks(10.5, "clock_mhz", 1990);
    assert_false(notes(steady, "clock") || clock_misleads(steady));
}

static void agreement_is_no_story(void **state G_GNUC_UNUSED)
{
    json_auto_t *records = json_array();
    add_several(records, "1", 4, 10, 10);
    add_several(records, "2", 4, 8, 8);
    json_object_set_new(add(records, "2", 500, 500), "state", json_string("failed"));
    assert_true(gives(records, "faster"));
    assert_false(notes(records, "Elapsed"));
}

static void wide_error_bounds_prevent_a_verdict(void **state G_GNUC_UNUSED)
{
    json_auto_t *records = json_array();
    for (int i = 0; i < 6; i++)
        json_object_set_new(add(records, i % 2 ? "2" : "1", i % 2 ? 11 : 10, 30), "gpu_error_s",
                            json_real(2.5));
    assert_true(gives(records, "too_few"));
}

static void work_is_divided_out(void **state G_GNUC_UNUSED)
{
    json_auto_t *records = json_array();
    add_several(records, "1", 4, 10, 10);
    for (int i = 2; i < 6; i++)
        json_object_set_new(add(records, "2", 10.03 * i, 10.03 * i), "fpops_est", json_real(1e12 * i));
    assert_true(gives(records, "same"));
}

static void anonymous_versions_are_compared_within_a_family(void **state G_GNUC_UNUSED)
{
    json_auto_t *records = json_array();
    add_several(records, "1", 3, 10, 10);
    for (int i = 0; i < 6; i++) {
        json_t *record = add(records, "2", i < 3 ? 8 : 80, 80);
        json_object_del(record, "fpops_est");
        json_object_set_new(record, "task", json_sprintf(i < 3 ? "wu%d_0" : "Ter5_%d_1", i));
    }
    json_auto_t *comparisons = compare(records, BY_VERSION);
    assert_int_equal(json_array_size(comparisons), 2);
    assert_string_equal(values_get_text(json_array_get(comparisons, 1), "family", ""), "Ter*");
    assert_true(gives(records, "faster"));
}

static void throughput_outlives_gpu_time(void **state G_GNUC_UNUSED)
{
    json_auto_t *records = json_array();
    for (int i = 0; i < 3; i++)
        add(records, "1", NAN, 60);
    for (int i = 0; i < 3; i++) {
        json_t *twin = json_deep_copy(add(records, "2", NAN, 90));
        json_array_append_new(records, twin);
    }
    assert_true(gives(records, "unknown"));
    assert_true(notes(records, "finished 80.0 of these tasks an hour with 2, and 60.0 with 1"));
}

static void neighbours_are_heard(void **state G_GNUC_UNUSED)
{
    json_auto_t *records = json_array();
    add_several(records, "1", 3, 10, 20);
    add_several(records, "2", 3, 10, 13);
    for (int i = 0; i < 6; i++)
        json_object_update_new(add(records, "7", 10, i < 3 ? 20 : 30),
                               json_pack("{ss s[{ss ss}]}", "app", "other", "shared_with", "app", "app",
                                         "app_version", i < 3 ? "1" : "2"));
    assert_true(notes(records, "Its neighbour other takes 50.0 % longer beside 2 than beside 1."));
    json_auto_t *comparisons = compare(records, BY_NEIGHBOURS);
    const json_t *groups = json_object_get(json_array_get(comparisons, 1), "groups");
    assert_string_equal(values_get_text(json_array_get(groups, 1), "name", ""), "beside app 2");
    const json_t *verdict = json_array_get(json_object_get(json_array_get(comparisons, 1), "verdicts"), 0);
    assert_true(g_str_has_prefix(values_get_text(verdict, "sentence", ""),
                                 "Running beside app 2 is as fast as running beside app 1: "));
}

static void an_error_common_to_a_group_does_not_average_out(void **state G_GNUC_UNUSED)
{
    json_auto_t *records = json_array();
    add_several(records, "1", 3, 10, 10);
    for (int i = 0; i < 400; i++)
        json_object_update_new(add(records, "2", 8, 16),
                               json_pack("{ss sf}", "gpu_method", "fdinfo", "gpu_error_s", 3.0));
    assert_false(gives(records, "faster"));
}

static void a_task_counts_for_the_card_that_it_ran_on(void **state G_GNUC_UNUSED)
{
    json_auto_t *records = json_array();
    add_several(records, "1", 3, 10, 10);
    for (int i = 0; i < 3; i++)
        json_object_set_new(add(records, "2", 20, 20), "ran_on", json_string("GPU-2"));
    json_auto_t *comparisons = compare(records, BY_VERSION);
    assert_string_equal(values_get_text(json_array_get(comparisons, 0), "device", ""), "Card (GPU-1)");
    assert_string_equal(values_get_text(json_array_get(comparisons, 1), "device", ""), "GPU-2");
}

/* Four tasks with the bound that the library gives a steady program. One kernel takes 40 s. */
static void add_probed(json_t *records, const char *version, double gpu_s, double gaps_s)
{
    for (int i = 0; i < 4; i++) {
        double own_s = gpu_s * (1 + 0.002 * i);
        json_object_update_new(add(records, version, own_s, own_s + gaps_s),
                               json_pack("{ss sf s{sf sf s[{ss sf} {ss sf}]}}", "gpu_method", "probes",
                                         "gpu_error_s", 0.031 * own_s, "profile", "kernel_s", own_s, "gaps_s",
                                         gaps_s, "kernels", "name", "fft", "gpu_s", own_s - 40, "name",
                                         "carry", "gpu_s", 40.0));
    }
}

static void profiles_say_whether_time_was_lost_in_kernels_or_between_them(void **state G_GNUC_UNUSED)
{
    json_auto_t *same = json_array(), *waits = json_array(), *works = json_array();
    add_probed(same, "1", 100, 10);
    json_array_extend(waits, same);
    json_array_extend(works, same);
    add_probed(same, "2", 100, 10);
    add_probed(waits, "2", 100, 60);
    add_probed(works, "2", 105, 10);
    assert_true(gives(same, "same") && !notes(same, "was lost"));
    assert_true(gives(waits, "same") && notes(waits, "lost between kernels"));
    assert_true(gives(works, "slower") && notes(works, "lost in kernels:") &&
                notes(works, "kernel fft lost most"));
}

static json_t *with_other_kernels(double gpu_s)
{
    json_t *records = json_array();
    add_probed(records, "1", 100, 10);
    add_probed(records, "2", gpu_s, 10);
    for (size_t i = 4; i < 8; i++) {
        json_t *kernels = json_object_get(json_object_get(json_array_get(records, i), "profile"), "kernels");
        json_object_set_new(json_array_get(kernels, 0), "name", json_string("ntt"));
    }
    return records;
}

static void probes_of_other_kernels_may_err_differently(void **state G_GNUC_UNUSED)
{
    json_auto_t *equal = with_other_kernels(100), *near = with_other_kernels(104),
                *far = with_other_kernels(107);
    assert_true(gives(equal, "too_few") && notes(equal, "will not narrow"));
    assert_true(gives(near, "too_few") && !notes(near, "was lost"));
    assert_true(gives(far, "slower"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(t_agrees_with_gsl),
        cmocka_unit_test(profiles_say_whether_time_was_lost_in_kernels_or_between_them),
        cmocka_unit_test(probes_of_other_kernels_may_err_differently),
        cmocka_unit_test(intervals_cover_the_true_ratio),
        cmocka_unit_test(a_smaller_share_is_not_slower),
        cmocka_unit_test(more_gpu_time_is_slower_whatever_the_clock_says),
        cmocka_unit_test(a_lower_clock_is_named_and_weighed),
        cmocka_unit_test(agreement_is_no_story),
        cmocka_unit_test(wide_error_bounds_prevent_a_verdict),
        cmocka_unit_test(work_is_divided_out),
        cmocka_unit_test(anonymous_versions_are_compared_within_a_family),
        cmocka_unit_test(throughput_outlives_gpu_time),
        cmocka_unit_test(neighbours_are_heard),
        cmocka_unit_test(an_error_common_to_a_group_does_not_average_out),
        cmocka_unit_test(a_task_counts_for_the_card_that_it_ran_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
