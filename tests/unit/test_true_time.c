/* GPU time from made-up timelines, in which the truth is known. */

#include <math.h>

#include "backends/gpu/true_time.h"
#include "tests/unit/unit.h"

#define OWN_S 0.020
#define SLICE_S 0.002

/* Blocks start every 7 microseconds while the device is ours; after each slice it is away for `away_s`. The
 * clock starts just short of wrapping, and the ring is full of an earlier batch's stamps. */
static struct true_time stamped(double away_s, double before_s)
{
    g_autofree struct reply *reply = g_new0(struct reply, 1);
    uint32_t began = UINT32_MAX - 5000000;
    for (uint32_t tick = 1; tick <= STAMP_LIMIT; tick++) {
        uint32_t earlier = began - (tick << STAMP_SHIFT);
        reply->stamps[(earlier >> STAMP_SHIFT) % STAMP_LIMIT] = earlier;
    }
    double elapsed = 0;
    for (uint32_t block = 0; block * 7e-6 < OWN_S; block++) {
        elapsed = block * 7e-6 + floor(block * 7e-6 / SLICE_S) * away_s;
        reply->ended = began + (uint32_t)(1e9 * elapsed);
        reply->stamps[(reply->ended >> STAMP_SHIFT) % STAMP_LIMIT] = reply->ended;
    }
    reply->began = began;
    return true_time_from_stamps(reply, before_s + elapsed);
}

static void assert_true_time(struct true_time time, const char *method, double tolerance)
{
    assert_string_equal(time.method, method);
    assert_true(fabs(time.seconds - OWN_S) <= MIN(tolerance * OWN_S, time.error + 1e-5));
}

static void stamps_leave_out_what_other_processes_took(void **state)
{
    (void)state;
    assert_true_time(stamped(0, 0), "turns", 0.001);
    assert_true_time(stamped(0.004, 0), "stamps", 0.02);
    assert_true_time(stamped(0, 0.006), "stamps", 0.01);
}

static void a_batch_stretched_beyond_the_ring_says_how_unsure_it_is(void **state)
{
    (void)state;
    assert_true_time(stamped(0.030, 0), "stamps", 0.25);
}

static struct true_time clipped(double kernel_s, double away_s)
{
    uint32_t count = (uint32_t)lround(OWN_S / kernel_s);
    g_autofree struct gpu_span *spans = g_new0(struct gpu_span, count);
    for (uint32_t i = 0; i < count; i++)
        spans[i] = (struct gpu_span){"kernel", false, i ? spans[i - 1].end : 0,
                                     (i + 1) * kernel_s + floor((i + 1) * kernel_s / SLICE_S) * away_s, 0};
    struct clipper *clipper = clipper_create();
    struct true_time time = clipper_measure(clipper, spans, count, spans[count - 1].end);
    clipper_destroy(clipper);
    return time;
}

static void clipping_mends_short_kernels(void **state)
{
    (void)state;
    assert_true_time(clipped(2e-4, 0), "turns", 0.001);
    assert_true_time(clipped(2e-4, 0.004), "clipped", 0.001);
}

static void kernels_longer_than_a_slice_get_a_bound_that_holds(void **state)
{
    (void)state;
    struct true_time time = clipped(4e-3, 0.002);
    assert_true(fabs(time.seconds - OWN_S) <= time.error);
}

/* A slow card's turns, each with ten long kernels and ten short ones. While `shared`, another process takes
 * as much after each slice. Returns the sums. */
static struct true_time slow_turns(struct clipper *clipper, int turns, bool shared)
{
    struct true_time sum = {0};
    double own = 0;
    for (int turn = 0; turn < turns; turn++) {
        struct gpu_span spans[20];
        double end = 0;
        for (size_t i = 0; i < G_N_ELEMENTS(spans); i++) {
            double kernel_s = i % 2 ? 19.83e-3 : 0.1e-3, start = end;
            end += kernel_s + shared * SLICE_S * (floor((own + kernel_s) / SLICE_S) - floor(own / SLICE_S));
            own += kernel_s;
            spans[i] = (struct gpu_span){i % 2 ? "long" : "short", false, start, end};
        }
        struct true_time time = clipper_measure(clipper, spans, G_N_ELEMENTS(spans), end);
        sum.seconds += time.seconds;
        sum.error += time.error;
    }
    return sum;
}

static void a_slow_cards_bound_is_wide_only_while_it_is_shared(void **state)
{
    (void)state;
    struct clipper *clipper = clipper_create();
    struct true_time alone = slow_turns(clipper, 300, false);
    assert_true(alone.error < 0.03 * alone.seconds);
    struct true_time shared = slow_turns(clipper, 300, true);
    assert_true(shared.seconds > 1.5 * alone.seconds);
    assert_true(shared.seconds - shared.error <= alone.seconds);
    struct true_time again = slow_turns(clipper, 900, false);
    assert_true(again.error < 0.1 * again.seconds);
    clipper_destroy(clipper);
}

/* On a slow card a turn is one full round and a short one, which must not make the full one look stretched.
 */
static void short_rounds_are_no_measure_of_full_ones(void **state)
{
    (void)state;
    const struct gpu_span spans[] = {{"rows", false, 0, 0.8 * OWN_S, 4},
                                     {"rows", false, 0.8 * OWN_S, OWN_S, 1}};
    struct clipper *clipper = clipper_create();
    for (int turn = 0; turn < 3; turn++)
        assert_true_time(clipper_measure(clipper, spans, G_N_ELEMENTS(spans), OWN_S), "turns", 0.001);
    clipper_destroy(clipper);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stamps_leave_out_what_other_processes_took),
        cmocka_unit_test(a_batch_stretched_beyond_the_ring_says_how_unsure_it_is),
        cmocka_unit_test(clipping_mends_short_kernels),
        cmocka_unit_test(kernels_longer_than_a_slice_get_a_bound_that_holds),
        cmocka_unit_test(a_slow_cards_bound_is_wide_only_while_it_is_shared),
        cmocka_unit_test(short_rounds_are_no_measure_of_full_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
