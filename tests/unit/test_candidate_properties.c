/* What holds of the candidate lists for any hits, over seeded random searches. */
#include <math.h>

#include "tests/unit/unit.h"
#include "workunits/results/chance.h"
#include "workunits/results/checkpoint.h"
#include "workunits/results/result.h"

enum { SEEDS = 60, TEMPLATES = 8, HIT_LIMIT = 3000 };

struct search {
    GRand *random;
    uint32_t count;
    struct hit hits[HIT_LIMIT]; /* in the order of their templates */
};

struct lists {
    struct toplist levels[BACKEND_LEVELS];
};

/* Few bins and coarse sums make for collisions and ties; many, for lists that overflow. */
static struct search *search_new(uint32_t seed)
{
    struct search *search = g_new(struct search, 1);
    GRand *random = search->random = g_rand_new_with_seed(seed);
    int bins = g_rand_int_range(random, 2, 600), steps = seed % 2 ? 10 : 10000;
    search->count = (uint32_t)g_rand_int_range(random, 1, HIT_LIMIT);
    for (uint32_t i = 0; i < search->count; i++) {
        uint32_t level = (uint32_t)g_rand_int_range(random, 0, BACKEND_LEVELS);
        float excess = 30.0f * (float)g_rand_int_range(random, 0, steps) / (float)steps;
        search->hits[i] = (struct hit){level, (uint32_t)g_rand_int_range(random, 1, bins),
                                       i * TEMPLATES / search->count, (float)(2 << level) + 5 + excess};
    }
    return search;
}

static void search_free(struct search *search)
{
    g_rand_free(search->random);
    g_free(search);
}

/* As a back end does, it reports only what passes the thresholds. */
static void enter(struct lists *lists, const struct hit *hits, uint32_t count)
{
    for (const struct hit *hit = hits; hit < hits + count; hit++) {
        struct toplist *list = &lists->levels[hit->level];
        float before = toplist_threshold(list);
        if (hit->sum > before)
            toplist_enter(list, hit);
        assert_true(toplist_threshold(list) >= before);
    }
}

static void assert_same_lists(const struct lists *a, const struct lists *b)
{
    for (int level = 0; level < BACKEND_LEVELS; level++) {
        assert_int_equal(a->levels[level].count, b->levels[level].count);
        assert_memory_equal(a->levels[level].entries, b->levels[level].entries,
                            a->levels[level].count * sizeof(struct hit));
    }
}

static void pass_through_checkpoint(struct lists *lists)
{
    static struct checkpoint saved, read;
    json_auto_t *inputs = json_object();
    saved = (struct checkpoint){.times = times_from_json(inputs)};
    for (int level = 0; level < BACKEND_LEVELS; level++)
        for (uint32_t i = 0; i < lists->levels[level].count; i++)
            saved.hits[saved.hit_count++] = lists->levels[level].entries[i];
    g_autoptr(GBytes) bytes = checkpoint_encode(&saved, inputs, "name");
    assert_int_equal(checkpoint_decode(&read, bytes, inputs), CHECKPOINT_GOOD);
    *lists = (struct lists){0};
    enter(lists, read.hits, read.hit_count);
}

static void checkpoints_and_redone_work_change_nothing(G_GNUC_UNUSED void **state)
{
    for (uint32_t seed = 0; seed < SEEDS; seed++) {
        struct search *search = search_new(seed);
        struct lists straight = {0}, broken = {0};
        enter(&straight, search->hits, search->count);
        for (uint32_t done = 0; done < search->count;) {
            uint32_t from = (uint32_t)g_rand_int_range(search->random, 0, (int)done + 1);
            done += (uint32_t)g_rand_int_range(search->random, 1, HIT_LIMIT / 2);
            done = MIN(done, search->count);
            enter(&broken, search->hits + from, done - from);
            pass_through_checkpoint(&broken);
        }
        assert_same_lists(&straight, &broken);
        search_free(search);
    }
}

static double significance_of(const struct hit *hit)
{
    return chance_significance(1u << hit->level, hit->sum);
}

static void the_final_list_is_the_best_of_all_hits(G_GNUC_UNUSED void **state)
{
    for (uint32_t seed = 0; seed < SEEDS; seed++) {
        struct search *search = search_new(seed);
        struct lists lists = {0};
        struct candidate ranked[RESULT_SIZE];
        enter(&lists, search->hits, search->count);
        uint32_t count = result_rank(lists.levels, ranked);
        bool found[RESULT_SIZE] = {0};
        for (const struct hit *hit = search->hits; hit < search->hits + search->count; hit++) {
            uint32_t place = 0;
            while (place < count && ranked[place].bin != hit->bin)
                place++;
            assert_true(place < RESULT_SIZE ? place < count : count == RESULT_SIZE);
            const struct candidate *rival = &ranked[MIN(place, count - 1)];
            assert_true(significance_of(hit) <= rival->significance);
            if (place < count && significance_of(hit) == rival->significance &&
                hit->template_index == rival->template_index)
                found[place] = true;
        }
        for (uint32_t i = 0; i < count; i++)
            assert_true(found[i] && (i == 0 || ranked[i].significance <= ranked[i - 1].significance));
        search_free(search);
    }
}

static struct resultfile result_of(const struct hit *hits, uint32_t count)
{
    struct lists lists = {0};
    struct candidate ranked[RESULT_SIZE];
    enter(&lists, hits, count);
    struct resultfile result = {.count = result_rank(lists.levels, ranked),
                                .lines = g_new(struct result_line, RESULT_SIZE)};
    for (uint32_t i = 0; i < result.count; i++)
        result.lines[i] = (struct result_line){ranked[i].bin,
                                               {1 + ranked[i].template_index},
                                               ranked[i].power,
                                               ranked[i].significance,
                                               ranked[i].harmonics};
    return result;
}

/* With fine sums only: of a tie at a list's lower edge, a level keeps the earlier template and a result the
 * higher bin. */
static void merged_parts_equal_the_whole(G_GNUC_UNUSED void **state)
{
    for (uint32_t seed = 0; seed < SEEDS; seed += 2) {
        struct search *search = search_new(seed);
        g_auto(ResultFile) whole = result_of(search->hits, search->count),
                           merged = {.header = g_strdup(""), .lines = g_new0(struct result_line, 1)};
        for (uint32_t done = 0, size; done < search->count; done += size) {
            size = (uint32_t)g_rand_int_range(search->random, 1, (int)(search->count - done) + 1);
            g_auto(ResultFile) part = result_of(search->hits + done, size);
            resultfile_merge(&merged, &part);
        }
        assert_int_equal(merged.count, whole.count);
        for (uint32_t i = 0; i < whole.count; i++) {
            const struct result_line *a = &merged.lines[i], *b = &whole.lines[i];
            assert_true(a->frequency == b->frequency && a->orbit.period == b->orbit.period &&
                        a->power == b->power && a->harmonics == b->harmonics);
        }
        search_free(search);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(checkpoints_and_redone_work_change_nothing),
        cmocka_unit_test(the_final_list_is_the_best_of_all_hits),
        cmocka_unit_test(merged_parts_equal_the_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
