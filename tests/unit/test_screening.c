/* The screen may be wrong by its whole margin, in either direction, and the result must not change. */

#include <math.h>
#include <string.h>

#include "tests/unit/unit.h"
#include "workunits/engine/internal.h"
#include "workunits/results/chance.h"
#include "workunits/results/result.h"

enum { TEMPLATES = 3000, HITS_EACH = 4, ROOM = 2048 };
#define MARGIN 0.015F

/* What a faulty screen multiplies every third sum by, from the middle of the bank on. */
static float fault = 1;

/* A device whose every sum is in a table. An orbit's `spare` says which template it is. */
static struct device {
    struct hit sums[TEMPLATES][HITS_EACH];
    bool doubtful[TEMPLATES];
    GRand *random;
    struct {
        struct batch batch;
        uint32_t templates[BACKEND_BATCH_LIMIT];
    } queue[BACKEND_QUEUE_DEPTH];
    unsigned given, ended, searched, screened;
    struct hit hits[BACKEND_BATCH_LIMIT * (HITS_EACH + 1)];
    float margins[BACKEND_BATCH_LIMIT * (HITS_EACH + 1)];
} device;

static struct device *fake_open(uint32_t index, const struct device_options *options, GError **error)
{
    (void)index, (void)options, (void)error;
    return &device;
}

static void fake_close(struct device *closed)
{
    (void)closed;
}

static struct job *fake_job_create(struct device *on, const struct job_spec *spec, GError **error)
{
    (void)spec, (void)error;
    return (struct job *)on;
}

static void fake_job_destroy(struct job *job)
{
    (void)job;
}

static uint32_t one_step(const struct job *job)
{
    return job != NULL;
}

static bool screens(const struct job *job)
{
    return job != NULL;
}

static bool fake_enqueue(struct job *job, const struct batch *batch, GError **error)
{
    (void)job, (void)error;
    unsigned slot = device.given++ % BACKEND_QUEUE_DEPTH;
    device.queue[slot].batch = *batch;
    for (uint32_t i = 0; batch->orbits && i < batch->count; i++)
        device.queue[slot].templates[i] = batch->orbits[i].spare;
    return true;
}

static float screened_sum(float sum, bool doubtful)
{
    if (doubtful)
        return sum * (float)g_rand_double_range(device.random, 0.3, 3);
    return sum * (1 + 0.999F * MARGIN * (float)g_rand_int_range(device.random, -1, 2));
}

static bool fake_finish(struct device *on, enum sync_mode sync, struct outcome *outcome, GError **error)
{
    (void)on, (void)sync, (void)error;
    unsigned slot = device.ended++ % BACKEND_QUEUE_DEPTH;
    const struct batch *batch = &device.queue[slot].batch;
    bool screen = batch->kind == BATCH_SCREEN;
    *outcome = (struct outcome){.hits = device.hits, .gpu_s = batch->count * (screen ? 3e-4 : 6e-4)};
    for (uint32_t i = 0; batch->kind != BATCH_SETUP && i < batch->count; i++) {
        uint32_t template = device.queue[slot].templates[i];
        ++*(screen ? &device.screened : &device.searched);
        if (screen && device.doubtful[template])
            device.hits[outcome->hit_count++] =
                (struct hit){.template_index = batch->first + i, .sum = INFINITY};
        for (unsigned n = 0; n < HITS_EACH; n++) {
            struct hit hit = device.sums[template][n];
            hit.template_index = batch->first + i;
            hit.sum = screen ? screened_sum(hit.sum, device.doubtful[template]) : hit.sum;
            if (screen && template > TEMPLATES / 2 && hit.bin % 3 == 0)
                hit.sum *= fault;
            float threshold = batch->thresholds[hit.level] * (screen ? 1 - MARGIN : 1);
            if (hit.sum > threshold && outcome->hit_count >= ROOM)
                outcome->overflowed = true;
            else if (hit.sum > threshold)
                device.hits[outcome->hit_count++] = hit;
        }
    }
    for (uint32_t i = 0; i < outcome->hit_count; i++)
        device.margins[i] = MARGIN;
    outcome->margins = device.margins;
    return true;
}

static const struct backend fake = {
    .name = "fake",
    .open = fake_open,
    .close = fake_close,
    .job_create = fake_job_create,
    .job_destroy = fake_job_destroy,
    .job_setup_steps = one_step,
    .job_screens = screens,
    .enqueue = fake_enqueue,
    .finish = fake_finish,
};

static void give_thresholds(void *lists, float thresholds[BACKEND_LEVELS])
{
    for (unsigned level = 0; level < BACKEND_LEVELS; level++)
        thresholds[level] = toplist_threshold((struct toplist *)lists + level);
}

static bool enter(void *lists, const struct hit *hits, uint32_t count, GError **error)
{
    (void)error;
    for (uint32_t i = 0; i < count; i++)
        toplist_enter((struct toplist *)lists + hits[i].level, &hits[i]);
    return true;
}

/* Sums fall off as noise does. Few `bins` make templates compete for one, and a coarse `grain` makes ties. */
static void search_and_compare(uint32_t seed, int bins, double grain, double doubtful_share)
{
    device = (struct device){.random = g_rand_new_with_seed(seed)};
    static struct orbit orbits[TEMPLATES];
    struct toplist expected[BACKEND_LEVELS] = {0}, got[BACKEND_LEVELS] = {0};
    for (unsigned level = 0; level < BACKEND_LEVELS; level++)
        expected[level].floor = got[level].floor = chance_threshold(1U << level, 1e-7F);
    for (uint32_t template = 0; template <TEMPLATES; template ++) {
        orbits[template].spare = template;
        device.doubtful[template] = g_rand_double(device.random) < doubtful_share;
        for (struct hit *hit = device.sums[template]; hit < device.sums[template] + HITS_EACH; hit++) {
            *hit = (struct hit){g_rand_int_range(device.random, 0, BACKEND_LEVELS),
                                g_rand_int_range(device.random, 1, bins), template};
            hit->sum = expected[hit->level].floor - 1 +
                       (float)(grain * round(-log(g_rand_double_range(device.random, 1e-9, 1)) / grain));
        }
        enter(expected, device.sums[template], HITS_EACH, NULL);
    }

    struct engine *engine =
        engine_start(&fake, &(struct device_info){0}, (struct device_options){0}, NULL, NULL);
    struct work work = {"task", &(struct job_spec){.padded = 64}, orbits, TEMPLATES, 0, got, give_thresholds,
                        enter};
    struct search *search = search_new_for(engine, &work, NULL);
    search_run(search, &(struct search_settings){0});
    assert_int_equal(search_wait(search, INFINITY).state, SEARCH_FINISHED);
    bool distrusted = search->screen_fault != NULL;
    search_free(search);
    engine_close(engine);
    g_rand_free(device.random);

    struct candidate wanted[RESULT_SIZE], found[RESULT_SIZE];
    uint32_t count = result_rank(expected, wanted);
    assert_int_equal(result_rank(got, found), count);
    for (uint32_t i = 0; i < count; i++)
        assert_true(found[i].bin == wanted[i].bin && found[i].template_index == wanted[i].template_index &&
                    found[i].harmonics == wanted[i].harmonics && found[i].power == wanted[i].power);
    assert_int_equal(distrusted, fault != 1);
}

static void noise_needs_few_templates_confirmed(void **state)
{
    (void)state;
    for (uint32_t seed = 0; seed < 10; seed++) {
        search_and_compare(seed, 1000000, 1e-6, 0);
        assert_true(device.screened > 0.9 * TEMPLATES && device.searched < 0.25 * TEMPLATES);
    }
}

static void ties_and_crowded_bins_change_nothing(void **state)
{
    (void)state;
    for (uint32_t seed = 0; seed < 30; seed++)
        search_and_compare(seed, seed % 3 ? 150 : 40, seed % 2 ? 0.5 : 1e-3, 0.02);
}

static void a_bright_signal_turns_the_screen_off(void **state)
{
    (void)state;
    search_and_compare(1, 1000000, 1e-6, 1);
    assert_true(device.screened < 0.3 * TEMPLATES);
}

static void a_screen_outside_its_margin_changes_nothing(void **state)
{
    (void)state;
    for (uint32_t seed = 0; seed < 6; seed++) {
        fault = seed % 2 ? 0.9F : 1.3F;
        search_and_compare(seed, 1000000, 1e-6, 0);
    }
    fault = 1;
}

static const float usual[BACKEND_LEVELS] = {20, 24, 30, 40, 56};

static void enter_screened(struct screening *screening, uint32_t first, uint32_t count,
                           const struct hit *hits, uint32_t hit_count)
{
    for (uint32_t i = 0; i < hit_count; i++)
        device.margins[i] = MARGIN;
    screening_enter(screening, &(struct batch){BATCH_SCREEN, first, count},
                    &(struct outcome){.hits = hits, .hit_count = hit_count, .margins = device.margins},
                    usual);
    assert_true(screening_settle(screening, first + count, usual, NULL));
}

/* Confirms the best contender, which must be this sum's. Returns whether the screen still stands. */
static bool confirm(struct screening *screening, struct hit exact, bool overflowed, uint32_t passed)
{
    g_autoptr(GArray) taken = screening_take(screening, 1);
    assert_int_equal(g_array_index(taken, uint32_t, 0), exact.template_index);
    struct outcome outcome = {.hits = &exact, .hit_count = !overflowed, .overflowed = overflowed};
    if (!screening_return(screening, taken, &outcome, NULL))
        return false;
    screening_enter(screening, &(struct batch){BATCH_SEARCH, 0, 1}, &outcome, usual);
    return screening_settle(screening, passed, usual, NULL);
}

/* Template 5 is cleared only by what the screen says of template 12. */
static void a_checkpoint_claims_nothing_that_rests_on_an_unchecked_sum(void **state)
{
    (void)state;
    for (int wrong = 0; wrong < 2; wrong++) {
        struct screening *screening = screening_new(false, (float[BACKEND_LEVELS]){0}, 0);
        enter_screened(screening, 0, 4, NULL, 0);
        assert_int_equal(screening_done(screening), 4);
        enter_screened(screening, 4, 10,
                       (struct hit[]){{0, 700, 9, 19.9F}, {4, 900, 5, 60}, {4, 900, 12, 70}}, 3);
        assert_true(!screening_confirms(screening, false) && screening_confirms(screening, true));
        assert_true(confirm(screening, (struct hit){4, 900, 12}, true, 14));
        assert_true(confirm(screening, (struct hit){4, 900, 12, wrong ? 59 : 70}, false, 14));
        assert_int_equal(screening_done(screening), 4);
        assert_int_equal(confirm(screening, (struct hit){0, 700, 9, 20.1F}, false, 14), !wrong);
        assert_int_equal(screening_done(screening), wrong ? 4 : 14);
        screening_free(screening);
    }
}

/* The last hundred templates hold the best sums, and those before them are lower by more than one margin but
 * less than two. */
static void exact_sums_spare_the_lesser_contenders(void **state)
{
    (void)state;
    enum { LESSER = 60, ALL = LESSER + RESULT_SIZE };
    struct hit hits[ALL];
    for (uint32_t i = 0; i < ALL; i++)
        hits[i] = (struct hit){4, 1000 + i, i, i < LESSER ? 70 * (1 - 1.5F * MARGIN) : 70};
    struct screening *screening = screening_new(false, (float[BACKEND_LEVELS]){0}, 0);
    enter_screened(screening, 0, ALL, hits, ALL);
    uint32_t confirmed = 0;
    for (; screening_confirms(screening, true); confirmed++)
        assert_true(confirm(screening, hits[LESSER + confirmed], false, ALL));
    assert_int_equal(confirmed, RESULT_SIZE);
    assert_int_equal(screening_done(screening), ALL);
    screening_free(screening);
}

/* The screen leaves out what an exact sum has beaten, and that is no fault of its own. */
static void only_a_beaten_sum_may_be_missing_from_the_screen(void **state)
{
    (void)state;
    for (int beaten = 0; beaten < 2; beaten++) {
        struct screening *screening = screening_new(false, (float[BACKEND_LEVELS]){0}, 0);
        screening_enter(screening, &(struct batch){BATCH_SEARCH, 0, 1},
                        &(struct outcome){.hits = &(struct hit){4, 900, 0, 800}, .hit_count = 1}, usual);
        enter_screened(screening, 1, 4, &(struct hit){0, 700, 3, 19.9F}, 1);
        assert_true(screening_brightest(screening) == 800);
        assert_int_equal(confirm(screening, (struct hit){4, 900, 3, beaten ? 790 : 810}, false, 5), beaten);
        screening_free(screening);
    }
}

/* The known-answer search holds weak sums against stored ones too, however its batches fall. */
static void work_that_wants_all_keeps_its_thresholds(void **state)
{
    (void)state;
    struct hit hits[2 * RESULT_SIZE];
    for (uint32_t i = 0; i < G_N_ELEMENTS(hits); i++)
        hits[i] = (struct hit){4, 1000 + i, 0, 100};
    for (int wants_all = 0; wants_all < 2; wants_all++) {
        float thresholds[BACKEND_LEVELS] = {20, 24, 30, 40, 56};
        struct screening *screening = screening_new(wants_all, (float[BACKEND_LEVELS]){0}, 0);
        screening_enter(screening, &(struct batch){BATCH_SEARCH, 0, 1},
                        &(struct outcome){.hits = hits, .hit_count = G_N_ELEMENTS(hits)}, thresholds);
        screening_raise(screening, thresholds);
        assert_int_equal(thresholds[0] == 20, wants_all);
        screening_free(screening);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(noise_needs_few_templates_confirmed),
        cmocka_unit_test(ties_and_crowded_bins_change_nothing),
        cmocka_unit_test(work_that_wants_all_keeps_its_thresholds),
        cmocka_unit_test(a_bright_signal_turns_the_screen_off),
        cmocka_unit_test(a_screen_outside_its_margin_changes_nothing),
        cmocka_unit_test(a_checkpoint_claims_nothing_that_rests_on_an_unchecked_sum),
        cmocka_unit_test(exact_sums_spare_the_lesser_contenders),
        cmocka_unit_test(only_a_beaten_sum_may_be_missing_from_the_screen),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
