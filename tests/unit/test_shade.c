/* The margins of both screens beside a bright line. */
#include <math.h>

#include "backends/gpu/request.h"
#include "tests/unit/unit.h"

static const struct job_spec arecibo = {.samples = 1 << 22,
                                        .padded = 3 << 22,
                                        .first_bin = 500,
                                        .harmonics = 5272839,
                                        .zones = &(const struct median_zone){500, 6000000, 1000},
                                        .zone_count = 1};

static struct shape shape_of(bool two_pass)
{
    struct gpu_facts card = {.memory_bytes = 8ULL << 30, .has_half = true, .fast_half = true};
    return shape_choose(&arecibo, &card, &(struct device_options){.two_pass_screen = two_pass});
}

/* What docs/kernels.md allows for a sum beside a line, both as the device sees them. */
static float worst_error(bool two_pass, float sum, float line)
{
    return two_pass ? fmaxf(0.015F * sum, 0.004F * sum + 2 * 0.0006F * sqrtf(line * sum))
                    : (0.06F + 0.0029F * sqrtf(line)) * sqrtf(sum) + 0.005F * sum;
}

static void check_sums(bool two_pass, float threshold, float brightest)
{
    struct shape shape = shape_of(two_pass);
    struct arguments args = shape_arguments(&shape, &arecibo);
    struct batch batch = {BATCH_SCREEN, 0, 1, &(struct orbit){0}, {threshold}, brightest};
    g_autofree struct request *request = g_new0(struct request, 1);
    request_fill(request, &shape, &args, &batch);
    struct shade shade = request_shade(&shape, &batch);
    float gain = request_gain(&shape, true), dimming = request->dimming * request->dimming;
    assert_true(request->bright < 65504 / 2.0F);
    assert_true(dimming * threshold >= 8);
    for (int step = 0; step < 20; step++) {
        float sum = threshold * powf(1.4F, (float)step);
        float error = 0.999F * worst_error(two_pass, dimming * sum, request->bright / gain) / dimming;
        float low = sum - error, high = sum + error;
        assert_true(gain * dimming * low > request->least_gains[0] * sum);
        assert_true(gain * dimming * low > request->thresholds[0]);
        assert_true(low / (1 - request_whole_margin(&shape, &args, shade, 900, low, true)) >= sum);
        assert_true(high / (1 + request_whole_margin(&shape, &args, shade, 900, high, true)) <= sum);
    }
}

static void a_sum_at_either_end_of_its_bound_is_listed_and_bracketed(void **state G_GNUC_UNUSED)
{
    for (int two_pass = 0; two_pass < 2; two_pass++) {
        for (int threshold = 8; threshold < 100000; threshold *= 3) {
            for (int ratio = 1; ratio < 10000; ratio *= 2)
                check_sums(two_pass, (float)threshold, (float)threshold * (float)ratio);
        }
    }
}

static void noise_pays_nothing_and_a_bright_line_is_vouched_for(void **state G_GNUC_UNUSED)
{
    for (int two_pass = 0; two_pass < 2; two_pass++) {
        struct shape shape = shape_of(two_pass);
        struct batch batch = {BATCH_SCREEN, .thresholds = {20}, .brightest = 70};
        struct shade shade = request_shade(&shape, &batch);
        assert_true(shade.dimming == 1 && shade.leak == 0);
        batch.brightest = 1500;
        shade = request_shade(&shape, &batch);
        assert_true(shade.bright > shade.dimming * batch.brightest);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sum_at_either_end_of_its_bound_is_listed_and_bracketed),
        cmocka_unit_test(noise_pays_nothing_and_a_bright_line_is_vouched_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
