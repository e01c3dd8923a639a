/* How a search's work is cut into batches. */
#include "tests/unit/unit.h"
#include "workunits/engine/batches.h"

static struct batch take(struct batches *batches, double seconds_each, bool overflowed)
{
    struct batch batch;
    batches_next(batches, &batch);
    batches_end(batches, &batch, batch.count * seconds_each, overflowed);
    return batch;
}

static void the_set_up_comes_first_and_starts_with_one_step(void **state)
{
    (void)state;
    struct batches batches = batches_begin(12, 100, 40, &(struct costs){0});
    assert_false(batches_amid_setup(&batches));
    assert_int_equal(take(&batches, 1e-4, false).count, 1);
    assert_true(batches_amid_setup(&batches));
    assert_int_equal(take(&batches, 1e-4, false).count, 8);
    struct batch last = take(&batches, 1e-4, false);
    assert_true(last.kind == BATCH_SETUP && last.first == 9 && last.count == 3);
    struct batch first = take(&batches, 1e-4, false);
    assert_true(first.kind == BATCH_SEARCH && first.first == 40 && first.count == 1);
}

static void a_finished_search_needs_no_set_up(void **state)
{
    (void)state;
    struct batches batches = batches_begin(12, 100, 100, &(struct costs){0});
    assert_false(batches_pending(&batches) || batches_need_setup(&batches));
}

static void batches_grow_to_a_turn(void **state)
{
    (void)state;
    static const struct {
        double seconds_each;
        uint32_t counts[5];
    } cases[] = {
        {70e-6, {4, 32, 256, 256, 256}},
        {1e-7, {4, 32, 256, BACKEND_BATCH_LIMIT, BACKEND_BATCH_LIMIT}},
        {0, {4, 32, 256, BACKEND_BATCH_LIMIT, BACKEND_BATCH_LIMIT}},
        {0.004, {4, 4, 4, 4, 4}},
        {0.25, {1, 1, 1, 1, 1}},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct costs known = {.template = {cases[i].seconds_each, 1}};
        struct batches batches = batches_begin(0, 100000, 0, &known);
        for (unsigned turn = 0; turn < 5; turn++)
            assert_int_equal(take(&batches, cases[i].seconds_each, false).count, cases[i].counts[turn]);
    }
}

static void an_overflow_is_redone_in_smaller_batches(void **state)
{
    (void)state;
    struct batches batches = batches_begin(0, 1000, 0, &(struct costs){.template = {1e-6, 1}});
    take(&batches, 1e-6, false);
    assert_int_equal(take(&batches, 1e-6, true).count, 32);
    assert_int_equal(batches.done, 4);
    struct batch again = take(&batches, 1e-6, false);
    assert_true(again.first == 4 && again.count == 8);
    assert_int_equal(take(&batches, 1e-6, false).count, 16);
}

/* Two batches are in flight, as on a device, and any may overflow. */
static void done_never_claims_a_template_that_is_not(void **state)
{
    (void)state;
    enum { TEMPLATES = 500 };
    for (uint32_t seed = 0; seed < 200; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        struct batches batches = batches_begin(3, TEMPLATES, 0, &(struct costs){0});
        bool searched[TEMPLATES] = {0};
        struct batch flights[2] = {0};
        unsigned given = 0, ended = 0;
        while (batches_pending(&batches) || ended < given) {
            if (batches_pending(&batches) && given - ended < 2) {
                batches_next(&batches, &flights[given++ % 2]);
                continue;
            }
            const struct batch *batch = &flights[ended++ % 2];
            bool overflowed = batch->kind == BATCH_SEARCH && g_rand_int_range(random, 0, 4) == 0;
            assert_true(batch->count > 0 && batch->first + batch->count <= TEMPLATES);
            for (uint32_t i = 0; i < batch->count && batch->kind == BATCH_SEARCH && !overflowed; i++)
                searched[batch->first + i] = true;
            batches_end(&batches, batch, 1e-4 * batch->count, overflowed);
            for (uint32_t i = 0; i < batches.done; i++)
                assert_true(searched[i]);
        }
        assert_int_equal(batches.done, TEMPLATES);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_set_up_comes_first_and_starts_with_one_step),
        cmocka_unit_test(a_finished_search_needs_no_set_up),
        cmocka_unit_test(batches_grow_to_a_turn),
        cmocka_unit_test(an_overflow_is_redone_in_smaller_batches),
        cmocka_unit_test(done_never_claims_a_template_that_is_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
