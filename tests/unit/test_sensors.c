/* Reading what drivers say of cards and processes, and making GPU time of it. */
#include <glib.h>
#include <math.h>

#include "client/base/values.h"
#include "client/sampler/fdinfo.h"
#include "client/sampler/plausible.h"
#include "client/sampler/sampler.h"
#include "client/sensors/conditions.h"
#include "client/sensors/estimate.h"
#include "tests/unit/unit.h"

#define NEAR(a, b) assert_true(fabs((a) - (b)) < 1e-6)

static void reads_amdgpu(void **state G_GNUC_UNUSED)
{
    struct fdinfo info;
    assert_true(fdinfo_parse("pos:\t0\nflags:\t02100002\ndrm-driver:\tamdgpu\ndrm-client-id:\t17\n"
                             "drm-pdev:\t0000:08:00.0\npasid:\t32770\ndrm-memory-vram:\t2048 KiB\n"
                             "drm-memory-gtt: \t4096 KiB\ndrm-resident-vram:\t2 MiB\n"
                             "drm-engine-gfx:\t1500000000 ns\ndrm-engine-compute:\t250000000 ns\n"
                             "drm-engine-dma:\t9000000000 ns\ndrm-engine-dec:\t9000000000 ns\n",
                             &info));
    assert_string_equal(info.pci, "0000:08:00.0");
    assert_string_equal(info.client, "17");
    NEAR(info.busy[FDINFO_RENDER], 1.5);
    NEAR(info.busy[FDINFO_COMPUTE], 0.25);
    NEAR(info.memory_bytes, 2 << 20);
    NEAR(info.total_cycles, 0);
}

static void reads_i915(void **state G_GNUC_UNUSED)
{
    struct fdinfo info;
    assert_true(fdinfo_parse("drm-driver: i915\ndrm-pdev:   0000:00:02.0\ndrm-client-id:      7\n"
                             "drm-engine-render:  9288864723 ns\ndrm-engine-copy:    2035071108 ns\n"
                             "drm-engine-video:   0 ns\ndrm-engine-capacity-video:   2\n"
                             "drm-engine-compute: 8000000000 ns\ndrm-engine-capacity-compute: 4",
                             &info));
    NEAR(info.busy[FDINFO_RENDER], 9.288864723);
    NEAR(info.busy[FDINFO_COMPUTE], 2);
}

static void reads_xe(void **state G_GNUC_UNUSED)
{
    struct fdinfo info;
    assert_true(fdinfo_parse("drm-driver:     xe\ndrm-client-id:  3\ndrm-pdev:       0000:03:00.0\n"
                             "drm-total-vram0:        23992 KiB\ndrm-resident-vram0:     1024 KiB\n"
                             "drm-cycles-rcs: 28257900\ndrm-total-cycles-rcs:   7655183225\n"
                             "drm-cycles-bcs: 5\ndrm-total-cycles-bcs:   7655183225\n"
                             "drm-cycles-ccs: 400\ndrm-total-cycles-ccs:   7655183225\n"
                             "drm-engine-capacity-ccs:        4\n",
                             &info));
    NEAR(info.busy[FDINFO_RENDER], 28257900);
    NEAR(info.busy[FDINFO_COMPUTE], 100);
    NEAR(info.total_cycles, 7655183225);
    NEAR(info.memory_bytes, 1 << 20);
}

static void ignores_nonsense_in_fdinfo(void **state G_GNUC_UNUSED)
{
    struct fdinfo info;
    assert_false(fdinfo_parse("", &info));
    assert_false(fdinfo_parse("pos:\t0\n:\n\ndrm-pdev: 0000:03:00.0\n", &info));
    assert_true(fdinfo_parse("drm-pdev: 0000:03:00.0\ndrm-client-id: 1\ndrm-engine-gfx: -5 ns\n"
                             "drm-engine-render: 7 furlongs\ndrm-engine-compute: 1000000000 ns\n"
                             "drm-engine-capacity-compute: 0\n",
                             &info));
    NEAR(info.busy[FDINFO_RENDER], 0);
    NEAR(info.busy[FDINFO_COMPUTE], 1);
}

static void drops_senseless_readings(void **state G_GNUC_UNUSED)
{
    json_auto_t *sensors = json_object();
    plausible_set(sensors, "temperature_c", 511);
    plausible_set(sensors, "temperature_c", -273);
    plausible_set(sensors, "clock_mhz", 0);
    plausible_set(sensors, "utilization", NAN);
    plausible_set(sensors, "energy_j", 0x1p64 / 1000);
    assert_int_equal(json_object_size(sensors), 0);
    plausible_set(sensors, "power_w", 2500);
    plausible_cross_check(sensors);
    assert_non_null(json_object_get(sensors, "power_w"));
    plausible_set(sensors, "power_limit_w", 150);
    plausible_cross_check(sensors);
    assert_null(json_object_get(sensors, "power_w"));
    NEAR(plausible_power(100, 400, 2), 150);
    assert_true(isnan(plausible_power(400, 100, 2)) && isnan(plausible_power(100, 1e9, 2)));
}

/* Of 2000 simulated tasks, the part whose truth lies within the bound. */
static double coverage(double seconds, double share, double switching)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    int within = 0;
    for (int task = 0; task < 2000; task++) {
        double own_s = 0;
        for (int sample = 0; sample < seconds / SAMPLER_SAMPLE_S; sample++)
            own_s += g_rand_double(random) < share ? SAMPLER_SAMPLE_S : 0;
        struct estimate estimate = estimate_from_samples(own_s, seconds - own_s, seconds);
        double truth_s = seconds * (share - switching * fmin(share, 1 - share));
        within += fabs(estimate.gpu_s - truth_s) <= estimate.error_s;
    }
    return within / 2000.0;
}

static void bounds_hold_the_truth(void **state G_GNUC_UNUSED)
{
    static const double seconds[] = {5, 30, 120}, shares[] = {0.05, 1.0 / 3, 0.5, 0.95};
    for (size_t i = 0; i < G_N_ELEMENTS(seconds); i++)
        for (size_t k = 0; k < G_N_ELEMENTS(shares); k++)
            assert_true(coverage(seconds[i], shares[k], ESTIMATE_SWITCHING) > 0.94);
    assert_true(coverage(30, 1.0 / 3, 0.02) > 0.9);
    assert_true(coverage(30, 1.0 / 3, ESTIMATE_SWITCHING) < 0.99); /* nor is the bound idly wide */
}

static void counters_cannot_pass_the_wall_clock(void **state G_GNUC_UNUSED)
{
    NEAR(estimate_from_counters(30, 0, 30, 50, 100).gpu_s, 30);
    struct estimate crowded = estimate_from_counters(100, 0, 100, 300, 100);
    NEAR(crowded.gpu_s, 25);
    assert_true(crowded.error_s >= 75);
}

static void bridges_small_gaps_only(void **state G_GNUC_UNUSED)
{
    struct estimate measured = {30, 2}, bridged = estimate_bridge(measured, 100, 10);
    NEAR(bridged.gpu_s, 33);
    NEAR(bridged.error_s, 9); /* it may have had the whole card meanwhile */
    assert_true(isnan(estimate_bridge(measured, 100, 50).gpu_s));
    assert_true(isnan(estimate_bridge(measured, 0, 2).gpu_s));
}

static void add_reading(struct conditions *conditions, double seconds, double utilization, int mhz,
                        const char *cause)
{
    json_auto_t *sensors = json_pack("{so si si s[s*]}", "utilization", values_real(utilization), "clock_mhz",
                                     mhz, "clock_max_mhz", 1980, "throttle", cause);
    conditions_add(conditions, sensors, seconds);
}

static void clocks_count_while_the_card_works(void **state G_GNUC_UNUSED)
{
    struct conditions *first = conditions_new(NULL, 0);
    add_reading(first, 20, 0, 345, "clock setting");
    conditions_add(first, NULL, 1);
    assert_int_equal(json_object_size(conditions_members(first)), 0);
    add_reading(first, 2, 0.5, 1980, NULL);
    add_reading(first, 3, 1, 1580, "power");
    NEAR(values_get_real(conditions_members(first), "clock_mhz"), 1680);

    struct conditions *second = conditions_new(conditions_members(first), 4);
    add_reading(second, 2, NAN, 1180, "thermal");
    add_reading(second, 2, NAN, 1180, "power");
    json_auto_t *wanted = json_pack("{sf sf sf s[ss]}", "clock_mhz", 1430.0, "clock_max_mhz", 1980.0,
                                    "throttled", 0.875, "throttle", "power", "thermal");
    assert_true(json_equal(conditions_members(second), wanted));
    conditions_free(first);
    conditions_free(second);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_amdgpu),
        cmocka_unit_test(reads_i915),
        cmocka_unit_test(reads_xe),
        cmocka_unit_test(ignores_nonsense_in_fdinfo),
        cmocka_unit_test(drops_senseless_readings),
        cmocka_unit_test(clocks_count_while_the_card_works),
        cmocka_unit_test(bounds_hold_the_truth),
        cmocka_unit_test(counters_cannot_pass_the_wall_clock),
        cmocka_unit_test(bridges_small_gaps_only),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
