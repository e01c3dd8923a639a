/* Adding up a task's times. */
#include <math.h>

#include "common/times.h"
#include "tests/unit/unit.h"

static void stints_add_up_and_keep_each_method_once(void **state)
{
    (void)state;
    struct times sum = {0};
    times_add(&sum, &(struct times){.elapsed_s = 3, .gpu_s = 1, .gpu_method = "turns"});
    times_add(&sum, &(struct times){.elapsed_s = 2, .gpu_s = 0.5, .gpu_method = "clipped+turns"});
    assert_true(sum.elapsed_s == 5 && sum.gpu_s == 1.5);
    assert_string_equal(sum.gpu_method, "turns+clipped");
}

static void an_unknown_figure_stays_unknown_through_sums_and_json(void **state)
{
    (void)state;
    struct times sum = {.gpu_s = 4, .cpu_s = 1};
    times_add(&sum, &(struct times){.gpu_s = NAN, .cpu_s = 1});
    json_auto_t *object = json_object();
    times_to_json(&sum, object);
    assert_true(json_is_null(json_object_get(object, "gpu_s")));
    struct times back = times_from_json(object);
    assert_true(isnan(back.gpu_s) && back.cpu_s == 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stints_add_up_and_keep_each_method_once),
        cmocka_unit_test(an_unknown_figure_stays_unknown_through_sums_and_json),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
