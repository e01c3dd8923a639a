/* The search for the best number of tasks on a card. */
#include "tests/unit/unit.h"

#include <glib.h>
#include <math.h>

#include "client/scheduler/tuner.h"

/* One task keeps `load` of the card busy, and reports progress only at every `coarseness`-th second. */
static struct tuner tune(double load, int coarseness, int most)
{
    struct tuner tuner = TUNER_START;
    for (int second = 1; second < 100000 && tuner.verdict == TUNER_MEASURING; second++) {
        double step = second % coarseness ? 0 : coarseness * fmin(load, 1.0 / tuner.count) / 1000;
        tuner_feed(&tuner, (struct tuner_trial){1, step, step}, 60, most);
    }
    return tuner;
}

static void it_stops_where_throughput_does(void **state G_GNUC_UNUSED)
{
    assert_int_equal(tune(1, 1, G_MAXINT).count, 1);
    assert_int_equal(tune(0.99, 1, G_MAXINT).count, 1);
    assert_int_equal(tune(0.18, 1, G_MAXINT).count, 6);
    struct tuner tuner = tune(0.25, 47, G_MAXINT);
    assert_int_equal(tuner.count, 4);
    assert_int_equal(tuner.verdict, TUNER_PLATEAU);
    json_auto_t *evidence = tuner_to_json(&tuner);
    const json_t *trials = json_object_get(evidence, "trials");
    assert_int_equal(json_array_size(trials), 5);
    assert_float_equal(json_real_value(json_object_get(json_array_get(trials, 4), "speedup")), 4, 1e-4);
    assert_float_equal(json_real_value(json_object_get(json_array_get(trials, 4), "tasks_per_hour")), 3.6,
                       1e-4);
}

static void it_stops_at_a_limit_or_when_memory_is_full(void **state G_GNUC_UNUSED)
{
    assert_int_equal(tune(0.1, 1, 3).count, 3);
    assert_int_equal(tune(0.01, 1, G_MAXINT).count, TUNER_MOST);
    struct tuner tuner = {.count = 3};
    assert_false(tuner_note_memory(&tuner, 3));
    assert_true(tuner_note_memory(&tuner, 2));
    assert_int_equal(tuner.count, 2);
    assert_int_equal(tuner.verdict, TUNER_MEMORY);
}

static void it_goes_on_when_its_limit_is_raised(void **state G_GNUC_UNUSED)
{
    struct tuner tuner = tune(0.1, 1, 3);
    assert_false(tuner_feed(&tuner, (struct tuner_trial){1, 1e-4, 1e-4}, 60, 3));
    assert_true(tuner_feed(&tuner, (struct tuner_trial){1, 1e-4, 1e-4}, 60, 5));
    assert_int_equal(tuner.count, 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_stops_where_throughput_does),
        cmocka_unit_test(it_stops_at_a_limit_or_when_memory_is_full),
        cmocka_unit_test(it_goes_on_when_its_limit_is_raised),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
