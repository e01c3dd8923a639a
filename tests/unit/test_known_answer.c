#include <stdio.h>
#include <string.h>

#include "common/file.h"
#include "tests/unit/unit.h"
#include "workunits/engine/internal.h"
#include "workunits/engine/known_answer.h"
#include "workunits/engine/module.h"

static int search_on_the_processor(void **state)
{
    g_autofree char *path = file_beside_program("../../backends/cpu.so");
    const struct backend *backend = module_load_file(path, NULL);
    if (!backend)
        return -1;
    struct engine *engine =
        engine_start(backend, &(struct device_info){0}, (struct device_options){0}, NULL, NULL);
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_reference_gives_the_stored_answers),
        cmocka_unit_test(the_answers_depend_on_every_template),
        cmocka_unit_test(each_kind_of_wrong_answer_is_refused),
    };
    return cmocka_run_group_tests(tests, search_on_the_processor, free_hits);
}
