/* The host's side of the filter bank. Its kernels need a card: see docs/kernels.md. */
#include <math.h>

#include "backends/gpu/request.h"
#include "backends/gpu/tables.h"
#include "tests/unit/unit.h"

static const struct median_zone zone = {500, 6000000, 1000};
static const struct job_spec arecibo = {.samples = 1 << 22,
                                        .padded = 3 << 22,
                                        .first_bin = 500,
                                        .harmonics = 5272839,
                                        .zones = &zone,
                                        .zone_count = 1};
static const struct gpu_facts nvidia = {
    .memory_bytes = 8ULL << 30, .is_nvidia = true, .has_half = true, .fast_half = true};

static uint32_t pairs_for(struct job_spec spec, struct gpu_facts facts, struct device_options options)
{
    return shape_choose(&spec, &facts, &options).channel_pairs;
}

static void it_takes_only_the_work_that_it_is_made_for(void **state G_GNUC_UNUSED)
{
    const struct device_options usual = {0};
    assert_int_equal(pairs_for(arecibo, nvidia, usual), UNIT_LIMIT);
    assert_int_equal(pairs_for(arecibo, nvidia, (struct device_options){.screen = SCREEN_OFF}), 0);
    assert_int_equal(pairs_for(arecibo, nvidia, (struct device_options){.two_pass_screen = true}), 0);

    struct gpu_facts small = nvidia, foreign = nvidia;
    small.memory_bytes = 2ULL << 30;
    foreign.is_nvidia = false;
    assert_int_equal(pairs_for(arecibo, small, usual), 2);
    assert_int_equal(pairs_for(arecibo, foreign, usual), 0);

    struct job_spec others[] = {arecibo, arecibo, arecibo, arecibo};
    others[0].samples--;
    others[1].padded = 1 << 24;
    others[2].resampler = RESAMPLER_EXACT;
    others[3].zone_count = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++)
        assert_int_equal(pairs_for(others[i], nvidia, usual), 0);
}

static void rounds_shrink_before_it_is_left_out(void **state G_GNUC_UNUSED)
{
    const struct device_options usual = {0};
    struct gpu_facts facts = nvidia;
    facts.memory_bytes = 80ULL << 30;
    assert_true(shape_shrink(&arecibo, &facts, &usual));
    assert_int_equal(pairs_for(arecibo, facts, usual), 4);
    assert_true(shape_shrink(&arecibo, &facts, &usual));
    assert_int_equal(pairs_for(arecibo, facts, usual), 2);
    assert_true(shape_shrink(&arecibo, &facts, &usual));
    struct shape least = shape_choose(&arecibo, &facts, &usual);
    assert_int_equal(least.channel_pairs, 2);
    assert_int_equal(least.lanes, 1);
    assert_false(shape_shrink(&arecibo, &facts, &usual));
}

static void a_sum_at_either_end_of_its_bound_is_listed_and_bracketed(void **state G_GNUC_UNUSED)
{
    struct shape shape = shape_choose(&arecibo, &nvidia, &(struct device_options){0});
    struct arguments args = shape_arguments(&shape, &arecibo);
    g_autofree struct request *request = g_new0(struct request, 1);
    for (uint32_t i = 0; i < 200; i++) {
        bool leaky = i % 2;
        float sum = 8 * powf(1.03F, (float)i), error = (leaky ? 0.13F : 0.06F) * sqrtf(sum) + 0.005F * sum;
        float low = sum - 0.999F * error, high = sum + 0.999F * error;
        assert_true(low / (1 - request_margin(&shape, low, leaky)) >= sum);
        assert_true(high / (1 + request_margin(&shape, high, leaky)) <= sum);
        request_fill(request, &shape, &args, &(struct batch){BATCH_SCREEN, 0, 1, &(struct orbit){0}, {sum}});
        assert_true(request->thresholds[0] < low * request_gain(&shape, true));
    }
}

/* Of the two-pass screen. The padding may move the amplitude of each term by as much as the kernels are told
 * to allow. */
static void a_low_sum_that_the_padding_has_moved_is_listed_and_bracketed(void **state G_GNUC_UNUSED)
{
    g_autofree struct request *request = g_new0(struct request, 1);
    for (uint32_t first = 9; first < 2000; first *= 2) {
        struct job_spec spec = arecibo;
        spec.resampler = RESAMPLER_EXACT;
        spec.first_bin = first;
        struct shape shape = shape_choose(&spec, &nvidia, &(struct device_options){.two_pass_screen = true});
        struct arguments args = shape_arguments(&shape, &spec);
        for (int step = 0; step < 4; step++) {
            float sum = (float)(8 << step);
            request_fill(request, &shape, &args,
                         &(struct batch){BATCH_SCREEN, 0, 1, &(struct orbit){0}, {sum}});
            double moved = 1.283 * request->drift / (0.5 * sqrt(SCREEN_GAIN)) * spec.padded / (G_PI * first);
            /* The rounding takes 1.4 % of the margin, and 0.1 % is there for a drift of 0.002. */
            moved = fmax(moved - 1.283 * 0.002, 0);
            float low = (float)(0.986 * pow(sqrtf(sum) - moved, 2)),
                  high = (float)(1.014 * pow(sqrtf(sum) + moved, 2));
            assert_true(request->thresholds[0] < low * request_gain(&shape, true));
            assert_true(low / (1 - request_margin(&shape, low, false) -
                               request_drift_margin(&shape, &args, first, low)) >=
                        sum);
            assert_true(high / (1 + request_margin(&shape, high, false) +
                                request_drift_margin(&shape, &args, first, high)) <=
                        sum);
        }
    }
}

static double positive_half(uint16_t bits)
{
    return bits < 1024 ? ldexp(bits, -24) : ldexp(1024 + bits % 1024, bits / 1024 - 25);
}

static void the_gains_undo_the_stored_window(void **state G_GNUC_UNUSED)
{
    g_autofree struct channel_tables *tables = g_new(struct channel_tables, 1);
    tables_fill(tables);
    for (int bin = 0; bin < CHANNEL_BINS; bin += 83) {
        double response = 0, turn = G_PI * (bin - 0.5 * CHANNEL_BINS) / arecibo.padded;
        for (int i = 0; i < HOPS * HOP; i++)
            response += positive_half(tables->window[0][i]) * cos(turn * (2 * i + 1 - HOPS * HOP));
        response *= SERIES_SCALE * ZOOM_SCALE / HOP / (bin % 2 ? FIRST_TAP : 1);
        double gain = positive_half(tables->gains[bin / 8 % 2][bin / 16][bin % 8]);
        assert_true(fabs(gain * response * response * arecibo.padded / CHANNEL_GAIN - 1) < 6e-4);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_takes_only_the_work_that_it_is_made_for),
        cmocka_unit_test(rounds_shrink_before_it_is_left_out),
        cmocka_unit_test(a_sum_at_either_end_of_its_bound_is_listed_and_bracketed),
        cmocka_unit_test(a_low_sum_that_the_padding_has_moved_is_listed_and_bracketed),
        cmocka_unit_test(the_gains_undo_the_stored_window),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
