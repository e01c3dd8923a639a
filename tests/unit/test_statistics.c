/* Noise, chances, medians and lists, each against GSL or brute force. */
#include <gsl/gsl_cdf.h>
#include <gsl/gsl_randist.h>
#include <gsl/gsl_statistics_float.h>
#include <string.h>

#include "backends/cpu/median.h"
#include "tests/unit/unit.h"
#include "workunits/input/noise.h"
#include "workunits/results/chance.h"
#include "workunits/results/result.h"

#define ARECIBO_SEED 1199922523

static void noise_is_the_official_stream(G_GNUC_UNUSED void **state)
{
    static const uint32_t words[] = {2515648332, 3202412299, 1939663771, 2343945338};
    static const double normals[] = {-1.0047651658, -0.5449913079, 0.4655450554, -1.5797927858};
    struct noise noise;
    noise_seed(&noise, ARECIBO_SEED);
    for (int i = 0; i < 4; i++)
        assert_int_equal(noise_word(&noise), words[i]);
    noise_seed(&noise, ARECIBO_SEED);
    for (int i = 0; i < 4; i++)
        assert_true(fabs(noise_normal(&noise) - normals[i]) < 2e-10);
}

static void noise_equals_gsl(G_GNUC_UNUSED void **state)
{
    /* The last one's first state would be 1, which must be raised. */
    static const uint32_t seeds[] = {0, ARECIBO_SEED, 0x80000000, 0xc1a00000, 2783094533};
    gsl_rng *oracle = gsl_rng_alloc(gsl_rng_taus2);
    for (size_t s = 0; s < G_N_ELEMENTS(seeds); s++) {
        struct noise noise;
        noise_seed(&noise, seeds[s]);
        gsl_rng_set(oracle, seeds[s]);
        for (int i = 0; i < 200000; i++)
            assert_true(fabs(noise_normal(&noise) - gsl_ran_gaussian_ziggurat(oracle, 1)) < 1e-9);
    }
    gsl_rng_free(oracle);
}

static void thresholds_are_the_official_ones(G_GNUC_UNUSED void **state)
{
    static const float thresholds[] = {18.1390305f, 21.2409668f, 26.2686043f, 34.6478004f, 48.9580956f};
    float chance = chance_per_bin(0.08f, 6291457);
    assert_true(chance == 1.3253147e-08f);
    for (unsigned level = 0; level < BACKEND_LEVELS; level++)
        assert_true(chance_threshold(1u << level, chance) == thresholds[level]);
    assert_true(chance_threshold(4, chance_per_bin(1, 1000)) == 0);
    assert_true(isinf(chance_threshold(4, chance_per_bin(0, 1000))));
}

static void significance_equals_gsl(G_GNUC_UNUSED void **state)
{
    for (unsigned terms = 1; terms <= 16; terms *= 2) {
        for (int sum = 2; sum < 690; sum += 7) {
            double expected = -log10(gsl_cdf_chisq_Q(2.0 * sum, 2 * terms));
            assert_true(fabs(chance_significance(terms, sum) - expected) < 1e-9);
        }
        assert_true(chance_significance(terms, 900) == 320 && chance_significance(terms, G_MAXFLOAT) == 320);
    }
    /* Here exp(-sum) underflows, but the chance does not. */
    assert_true(fabs(chance_significance(16, 780) - 307.476) < 0.01);
}

static void running_median_equals_gsl(G_GNUC_UNUSED void **state)
{
    static const uint32_t boxes[] = {1, 2, 3, 4, 7, 100, 101};
    float values[700], medians[600], window[101];
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    for (int i = 0; i < 700; i++) /* ties, a slope, and noise */
        values[i] = i < 200   ? (float)g_rand_int_range(random, 0, 4)
                    : i < 400 ? (float)(400 - i)
                              : (float)g_rand_double(random);
    for (size_t b = 0; b < G_N_ELEMENTS(boxes); b++) {
        median_run(values, boxes[b], G_N_ELEMENTS(medians), medians);
        for (size_t j = 0; j < G_N_ELEMENTS(medians); j++) {
            memcpy(window, values + j, boxes[b] * sizeof(float));
            assert_true(medians[j] == (float)gsl_stats_float_median(window, 1, boxes[b]));
        }
    }
}

static void top_list_ignores_the_order_of_hits(G_GNUC_UNUSED void **state)
{
    enum { TEMPLATES = 12, BINS = 250, HITS = TEMPLATES * BINS, HIGHEST = 30 };
    g_autoptr(GRand) random = g_rand_new_with_seed(4);
    for (int round = 0; round < 50; round++) {
        struct hit hits[HITS], best[BINS] = {0};
        for (uint32_t i = 0; i < HITS; i++) {
            hits[i] = (struct hit){0, i % BINS, i / BINS, (float)g_rand_int_range(random, 1, HIGHEST + 1)};
            if (hits[i].sum > best[i % BINS].sum)
                best[i % BINS] = hits[i];
        }
        struct toplist list = {.floor = round % 2 ? HIGHEST - 1 : 0};
        for (int left = HITS; left > 0; left--) {
            struct hit *hit = &hits[g_rand_int_range(random, 0, left)];
            if (hit->sum > toplist_threshold(&list))
                toplist_enter(&list, hit);
            *hit = hits[left - 1];
        }
        uint32_t rank = 0;
        for (int sum = HIGHEST; sum > (int)list.floor; sum--)
            for (uint32_t i = 0; i < HITS && rank < TOPLIST_SIZE; i++)
                if (best[i % BINS].sum == (float)sum && best[i % BINS].template_index == i / BINS)
                    assert_memory_equal(&list.entries[rank++], &best[i % BINS], sizeof(struct hit));
        assert_int_equal(list.count, rank);
    }
}

static void final_list_has_each_bin_once(G_GNUC_UNUSED void **state)
{
    struct toplist lists[BACKEND_LEVELS] = {0};
    static const struct hit hits[] = {{0, 10, 0, 30},   {2, 10, 1, 50},  {0, 20, 0, 5000}, {0, 21, 0, 5000},
                                      {0, 30, 0, 6000}, {0, 40, 0, 740}, {4, 50, 0, 1e-3f}};
    for (size_t i = 0; i < G_N_ELEMENTS(hits); i++)
        toplist_enter(&lists[hits[i].level], &hits[i]);
    /* A subnormal chance outranks those off the scale, which go by power and then by bin. */
    static const uint32_t bins[] = {40, 30, 21, 20, 10};
    struct candidate ranked[RESULT_SIZE];
    assert_int_equal(result_rank(lists, ranked), G_N_ELEMENTS(bins));
    for (size_t i = 0; i < G_N_ELEMENTS(bins); i++)
        assert_int_equal(ranked[i].bin, bins[i]);
    assert_true(ranked[4].harmonics == 4 && ranked[4].power == 25 && ranked[4].template_index == 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(noise_is_the_official_stream),
        cmocka_unit_test(noise_equals_gsl),
        cmocka_unit_test(thresholds_are_the_official_ones),
        cmocka_unit_test(significance_equals_gsl),
        cmocka_unit_test(running_median_equals_gsl),
        cmocka_unit_test(top_list_ignores_the_order_of_hits),
        cmocka_unit_test(final_list_has_each_bin_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
