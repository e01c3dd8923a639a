/* The host's side of the filter bank. test_gpu.c runs its kernels. */
#include <complex.h>
#include <math.h>

#include "backends/gpu/request.h"
#include "backends/gpu/tables.h"
#include "tests/unit/unit.h"
#include "workunits/sizes.h"

static const struct median_zone zone = {500, 6000000, 1000};
static const struct job_spec arecibo = {.samples = 1 << 22,
                                        .padded = 3 << 22,
                                        .first_bin = 500,
                                        .harmonics = 5272839,
                                        .zones = &zone,
                                        .zone_count = 1};
static const struct gpu_facts card = {.memory_bytes = 8ULL << 30, .has_half = true, .fast_half = true};

static uint32_t pairs_for(struct job_spec spec, struct gpu_facts facts, struct device_options options)
{
    return shape_choose(&spec, &facts, &options).channel_pairs;
}

static void it_takes_only_whitened_work_that_is_screened(void **state G_GNUC_UNUSED)
{
    const struct device_options usual = {0};
    assert_int_equal(pairs_for(arecibo, card, usual), 8);
    assert_int_equal(pairs_for(arecibo, card, (struct device_options){.screen = SCREEN_OFF}), 0);
    assert_int_equal(pairs_for(arecibo, card, (struct device_options){.two_pass_screen = true}), 0);

    struct gpu_facts large = card;
    large.memory_bytes = 12ULL << 30;
    assert_int_equal(pairs_for(arecibo, large, usual), PAIR_LIMIT / LANE_LIMIT);
    large.costly_launches = true;
    assert_int_equal(pairs_for(arecibo, large, usual), PAIR_LIMIT);

    struct gpu_facts small = card;
    small.memory_bytes = 2ULL << 30;
    assert_int_equal(pairs_for(arecibo, small, usual), 2);

    struct job_spec raw = arecibo;
    raw.zone_count = 0;
    assert_int_equal(pairs_for(raw, card, usual), 0);
}

static struct shape shape_for(uint32_t samples, uint32_t padded)
{
    struct job_spec spec = {
        .samples = samples, .padded = padded, .first_bin = 9, .harmonics = padded / 2, .zone_count = 1};
    return shape_choose(&spec, &card, &(struct device_options){0});
}

/* How far the taps are from a shift, at the worst of the times that hold segments. */
static double tap_error(int slots, int eighths, uint32_t segments)
{
    double worst = 0, first = first_slot((uint32_t)slots, segments) - slots / 2.0;
    for (uint32_t segment = 1; segment + 1 < segments; segment += 1 + 7 * (segment < segments - 10)) {
        double complex sum = 0;
        for (int j = 1 - TAP_REACH(slots); j <= TAP_REACH(slots); j++)
            sum +=
                tap(slots, eighths, j) * cexp(-2 * G_PI * I * (first + segment) / 2048 * (j - eighths / 8.0));
        worst = fmax(worst, cabs(sum - 1));
    }
    return worst;
}

static void a_tim_of_any_length_gets_channels_and_taps_that_fit_it(void **state G_GNUC_UNUSED)
{
    for (uint32_t samples = 290000; samples < 13600000; samples += samples / 150) {
        struct shape shape = shape_for(samples, (uint32_t)sizes_fast_length(3.0 * samples, samples));
        assert_int_equal(shape.channel_bins * shape.channel_fold, shape.padded);
        uint32_t segments = segment_count(samples, shape.channel_fold);
        assert_in_range(first_slot(shape.channel_slots, segments), 0, shape.channel_slots - segments);
        for (int bin = 0; bin < 16; bin++) {
            int eighths = bin_eighths((int)shape.channel_bins, bin) % 8;
            assert_true(eighths == 0 || tap_error((int)shape.channel_slots, eighths, segments) < 0.007);
        }
    }
}

static void only_the_longest_series_are_left_to_the_two_pass_screen(void **state G_GNUC_UNUSED)
{
    for (uint32_t padded = 1U << 20; padded <= 1U << 25;
         padded = padded % 3 ? padded / 2 * 3 : padded / 3 * 4) {
        for (uint32_t parts = 1; parts <= 64; parts++) {
            struct shape shape = shape_for(padded / 64 * parts, padded);
            assert_true(shape.screens);
            assert_int_equal(shape.channel_pairs == 0, padded == 1U << 25 && parts > 32);
        }
    }
}

static void rounds_shrink_before_it_is_left_out(void **state G_GNUC_UNUSED)
{
    const struct device_options usual = {0};
    struct gpu_facts facts = card;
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
    struct shape shape = shape_choose(&arecibo, &card, &(struct device_options){0});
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
        struct shape shape = shape_choose(&spec, &card, &(struct device_options){.two_pass_screen = true});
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
    const struct shape shapes[] = {shape_for(1 << 22, 3 << 22), shape_for(1 << 19, 1 << 21),
                                   shape_for(600000, 3 << 19), shape_for(1 << 24, 1 << 25)};
    g_autofree struct channel_tables *tables = g_new(struct channel_tables, 1);
    for (const struct shape *shape = shapes; shape < shapes + G_N_ELEMENTS(shapes); shape++) {
        int bins = (int)shape->channel_bins, hop = (int)shape->channel_fold / 4 * 3;
        tables_fill(tables, shape);
        for (int bin = 0; bin < bins; bin += 83) {
            double response = 0, turn = G_PI * (bin - 0.5 * bins) / shape->padded;
            for (int i = 0; i < HOPS * hop; i++)
                response += positive_half(tables->window[0][i]) * cos(turn * (2 * i + 1 - HOPS * hop));
            response *= (double)SERIES_SCALE * ZOOM_SCALE / hop;
            if (bin_eighths(bins, bin) % 8 == 4)
                response /= tap((int)shape->channel_slots, 4, 0);
            double gain = positive_half(tables->gains[bin / 8 % 2][bin / 16][bin % 8]);
            assert_true(fabs(gain * response * response * shape->padded / CHANNEL_GAIN - 1) < 6e-4);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_takes_only_whitened_work_that_is_screened),
        cmocka_unit_test(a_tim_of_any_length_gets_channels_and_taps_that_fit_it),
        cmocka_unit_test(only_the_longest_series_are_left_to_the_two_pass_screen),
        cmocka_unit_test(rounds_shrink_before_it_is_left_out),
        cmocka_unit_test(a_sum_at_either_end_of_its_bound_is_listed_and_bracketed),
        cmocka_unit_test(a_low_sum_that_the_padding_has_moved_is_listed_and_bracketed),
        cmocka_unit_test(the_gains_undo_the_stored_window),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
