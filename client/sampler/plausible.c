#include "client/sampler/plausible.h"

#include <math.h>

#include "client/base/values.h"

#define MOST_POWER_W 3000
#define MOST_CLOCK_MHZ 30000
#define MOST_MEMORY_BYTES 0x1p42

static const struct {
    const char *name;
    double least, most;
} ranges[] = {
    {"temperature_c", 1, 150},
    {"power_w", 0.01, MOST_POWER_W},
    {"power_limit_w", 1, MOST_POWER_W},
    {"energy_j", 0.001, 1e13},
    {"utilization", 0, 1},
    {"clock_mhz", 1, MOST_CLOCK_MHZ},
    {"clock_max_mhz", 1, MOST_CLOCK_MHZ},
    {"memory_clock_mhz", 1, MOST_CLOCK_MHZ},
    {"memory_clock_max_mhz", 1, MOST_CLOCK_MHZ},
    {"pcie_generation", 1, 8},
    {"pcie_generation_max", 1, 8},
    {"pcie_width", 1, 32},
    {"pcie_width_max", 1, 32},
    {"memory_bytes", 0, MOST_MEMORY_BYTES},
    {"memory_total_bytes", 1, MOST_MEMORY_BYTES},
    {"memory_used_bytes", 0, MOST_MEMORY_BYTES},
    {"memory_free_bytes", 0, MOST_MEMORY_BYTES},
};

void plausible_set(json_t *sensors, const char *name, double value)
{
    for (size_t i = 0; i < G_N_ELEMENTS(ranges); i++)
        if (g_str_equal(ranges[i].name, name) && value >= ranges[i].least && value <= ranges[i].most)
            json_object_set_new(sensors, name, json_real(value));
}

void plausible_cross_check(json_t *sensors)
{
    /* Boost clocks and power spikes do pass their stated maxima, though not by much. */
    static const struct {
        const char *name, *ceiling;
        double factor;
    } pairs[] = {
        {"power_w", "power_limit_w", 3},
        {"clock_mhz", "clock_max_mhz", 2},
        {"memory_clock_mhz", "memory_clock_max_mhz", 2},
        {"memory_used_bytes", "memory_total_bytes", 1},
        {"memory_free_bytes", "memory_total_bytes", 1},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++)
        if (values_get_real(sensors, pairs[i].name) >
            pairs[i].factor * values_get_reading(sensors, pairs[i].ceiling))
            json_object_del(sensors, pairs[i].name);
}

double plausible_power(double earlier_j, double later_j, double seconds)
{
    double power = (later_j - earlier_j) / seconds;
    return power > 0 && power <= MOST_POWER_W ? power : NAN;
}
