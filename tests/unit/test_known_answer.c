/* The known-answer search, which must pass a right back end and refuse a wrong one. */
#include <stdio.h>
#include <string.h>

#include "common/error.h"
#include "common/file.h"
#include "tests/unit/unit.h"
#include "workunits/engine/internal.h"
#include "workunits/engine/known_answer.h"
#include "workunits/engine/module.h"

static const struct backend *processor;

static int search_on_the_processor(void **state)
{
    g_autofree char *path = file_beside_program("../../backends/cpu.so");
    processor = module_load_file(path, NULL);
    if (!processor)
        return -1;
    struct engine *engine =
        engine_start(processor, &(struct device_info){0}, (struct device_options){0}, NULL, NULL);
    *state = known_answer_search(engine, NULL);
    engine_close(engine);
    return *state ? 0 : -1;
}

static int free_hits(void **state)
{
    g_array_unref(*state);
    return 0;
}

static void print_answers(const GArray *found)
{
    unsigned shown[BACKEND_LEVELS] = {0};
    for (unsigned i = 0; i < found->len; i++) {
        const struct hit *hit = &g_array_index(found, struct hit, i);
        if (shown[hit->level]++ < KNOWN_ANSWERS_PER_LEVEL)
            printf("    {%u, %u, %u, %.4ff},\n", hit->level, hit->bin, hit->template_index, hit->sum);
    }
}

static void the_reference_gives_the_stored_answers(void **state)
{
    g_autoptr(GError) error = NULL;
    if (!known_answer_compare(*state, &error)) {
        print_answers(*state);
        fail_msg("%s", error->message);
    }
}

static void the_answers_depend_on_every_template(void **state)
{
    (void)state;
    unsigned templates = 0;
    for (unsigned i = 0; i < KNOWN_ANSWER_COUNT; i++)
        templates |= 1u << known_answers[i].template_index;
    assert_int_equal(templates, 0x1f);
}

static void assert_refused(GArray *spoiled, const char *reason)
{
    g_autoptr(GError) error = NULL;
    assert_false(known_answer_compare(spoiled, &error));
    assert_non_null(strstr(error->message, reason));
    g_array_unref(spoiled);
}

static void each_kind_of_wrong_answer_is_refused(void **state)
{
    GArray *spoiled = g_array_copy(*state);
    g_array_index(spoiled, struct hit, 0).sum *= 1.003f;
    assert_refused(spoiled, ", not ");

    spoiled = g_array_copy(*state);
    g_array_index(spoiled, struct hit, 0).template_index++;
    assert_refused(spoiled, ", not ");

    assert_refused(g_array_remove_index(g_array_copy(*state), 1), "missed");

    struct hit ghost = {.level = 2, .bin = 777, .sum = 1000};
    assert_refused(g_array_append_val(g_array_copy(*state), ghost), "no such signal");
}

static bool on_plainer_path;

static bool take_plainer_path(struct device *device G_GNUC_UNUSED, const GError *cause G_GNUC_UNUSED)
{
    on_plainer_path = !on_plainer_path;
    return on_plainer_path;
}

/* As CUDA where cuFFT is not installed, on a card that misses most signals. */
static struct job *create_wrong_job(struct device *device, const struct job_spec *spec, GError **error)
{
    if (on_plainer_path) {
        error_set(error, ERROR_UNSUPPORTED, "there is no library");
        return NULL;
    }
    struct job_spec narrow = *spec;
    narrow.fundamentals /= 16;
    narrow.harmonics /= 16;
    return processor->job_create(device, &narrow, error);
}

/* As if a transform had lost its scale. */
static struct job *create_loud_job(struct device *device, const struct job_spec *spec, GError **error)
{
    if (on_plainer_path)
        return processor->job_create(device, spec, error);
    g_autofree float *series = g_new(float, spec->samples);
    for (uint32_t i = 0; i < spec->samples; i++)
        series[i] = 100 * spec->series[i];
    struct job_spec loud = *spec;
    loud.series = series;
    loud.zone_count = loud.zap_count = 0;
    return processor->job_create(device, &loud, error);
}

static bool overflows;

/* A card has room for only so many sums. */
static bool finish_batch(struct device *device, enum sync_mode sync, struct outcome *outcome, GError **error)
{
    bool finished = processor->finish(device, sync, outcome, error);
    if (finished && overflows && !on_plainer_path && outcome->hit_count > 100) {
        outcome->hit_count = 100;
        outcome->overflowed = true;
    }
    return finished;
}

static bool check_with(struct job *(*create)(struct device *, const struct job_spec *, GError **),
                       GError **error)
{
    struct backend faulty = *processor;
    faulty.job_create = create;
    faulty.finish = finish_batch;
    faulty.give_up_path = take_plainer_path;
    on_plainer_path = false;
    struct engine *engine =
        engine_start(&faulty, &(struct device_info){0}, (struct device_options){0}, NULL, NULL);
    bool passed = known_answer_check(engine, error);
    engine_close(engine);
    assert_true(on_plainer_path);
    return passed;
}

static void wrong_numbers_are_the_verdict_if_no_plainer_path_can_run(void **state)
{
    (void)state;
    g_autoptr(GError) error = NULL;
    assert_false(check_with(create_wrong_job, &error));
    assert_non_null(strstr(error->message, BACKEND_WRONG));
}

static void a_path_that_finds_signals_everywhere_gives_way_to_the_next(void **state)
{
    (void)state;
    assert_true(check_with(create_loud_job, NULL));
    overflows = true;
    assert_true(check_with(create_loud_job, NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_reference_gives_the_stored_answers),
        cmocka_unit_test(the_answers_depend_on_every_template),
        cmocka_unit_test(each_kind_of_wrong_answer_is_refused),
        cmocka_unit_test(wrong_numbers_are_the_verdict_if_no_plainer_path_can_run),
        cmocka_unit_test(a_path_that_finds_signals_everywhere_gives_way_to_the_next),
    };
    return cmocka_run_group_tests(tests, search_on_the_processor, free_hits);
}
