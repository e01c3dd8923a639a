#include "client/sampler/sysfs.h"

#include <glob.h>
#include <math.h>
#include <sys/utsname.h>

#include "client/base/values.h"
#include "client/sampler/plausible.h"
#include "client/sampler/procs.h"
#include "common/clock.h"

/* Paths are patterns, from a card's folder. The first file that gives a reading wins. */
#define HWMON "device/hwmon/hwmon*/"
#define XE_FREQUENCY "device/tile0/gt0/freq0/"
static const struct {
    const char *name, *path;
    double scale;
} files[] = {
    {"energy_j", HWMON "energy[12]_input", 1e-6},
    {"temperature_c", HWMON "temp[12]_input", 1e-3},
    {"power_w", HWMON "power1_average", 1e-6},
    {"power_w", HWMON "power1_input", 1e-6},
    /* The sustained limit: Intel's for the card or the chip, and AMD's. On xe, power1_cap is for bursts. */
    {"power_limit_w", HWMON "power1_max", 1e-6},
    {"power_limit_w", HWMON "power2_max", 1e-6},
    {"power_limit_w", HWMON "power1_cap", 1e-6},
    {"clock_mhz", HWMON "freq1_input", 1e-6},
    {"clock_mhz", "gt_act_freq_mhz", 1},
    {"clock_mhz", XE_FREQUENCY "act_freq", 1},
    {"clock_max_mhz", "gt_RP0_freq_mhz", 1},
    {"clock_max_mhz", XE_FREQUENCY "rp0_freq", 1},
    {"memory_clock_mhz", HWMON "freq2_input", 1e-6},
    {"utilization", "device/gpu_busy_percent", 0.01},
    {"memory_total_bytes", "device/mem_info_vram_total", 1},
    {"memory_used_bytes", "device/mem_info_vram_used", 1},
};

static char *read_text(const char *card, const char *pattern)
{
    g_autofree char *path = g_build_filename(card, pattern, NULL);
    glob_t found = {0};
    char *text = NULL;
    if (glob(path, 0, NULL, &found) == 0 && g_file_get_contents(found.gl_pathv[0], &text, NULL, NULL))
        g_strstrip(text);
    globfree(&found);
    return text;
}

static double read_number(const char *card, const char *pattern)
{
    g_autofree char *text = read_text(card, pattern);
    char *end = text;
    double value = text ? g_ascii_strtod(text, &end) : NAN;
    return end == text ? NAN : value;
}

/* amdgpu lists its clock levels as "1: 2600Mhz *". */
static double highest_level(const char *card, const char *file)
{
    g_autofree char *text = read_text(card, file);
    double highest = NAN;
    for (const char *at = text; at && (at = strchr(at, ':')); at++)
        highest = fmax(highest, g_ascii_strtod(at + 1, NULL));
    return highest;
}

/* From "16.0 GT/s PCIe": the rate doubles with each generation, near enough. */
static double link_generation(const char *port, const char *file)
{
    return round(log2(read_number(port, file)));
}

/* Arc cards, and Radeons from Vega on, hold a PCIe switch: the chip's own link ends there, whatever the slot
 * is like. The switch's two ports are the chip's nearest ancestors, and have its vendor, except on Vega. */
static bool has_own_switch(const char *card)
{
    enum { VEGA_PORT_VENDOR = 0x1022, VEGA_UPSTREAM_PORT = 0x1470 };
    double vendor = read_number(card, "device/../../vendor");
    if (vendor == VEGA_PORT_VENDOR)
        return read_number(card, "device/../../device") == VEGA_UPSTREAM_PORT;
    return vendor == read_number(card, "device/vendor") && vendor == read_number(card, "device/../vendor");
}

static void read_link(const char *card, json_t *sensors)
{
    g_autofree char *port = g_build_filename(card, has_own_switch(card) ? "device/../.." : "device", NULL);
    plausible_set(sensors, "pcie_width", read_number(port, "current_link_width"));
    plausible_set(sensors, "pcie_width_max", read_number(port, "max_link_width"));
    plausible_set(sensors, "pcie_generation", link_generation(port, "current_link_speed"));
    plausible_set(sensors, "pcie_generation_max", link_generation(port, "max_link_speed"));
}

static void read_throttles(const char *card, json_t *sensors)
{
    static const struct {
        const char *name, *path;
    } reasons[] = {
        {"power", "gt/gt0/throttle_reason_pl1"},
        {"power", XE_FREQUENCY "throttle/reason_pl1"},
        {"thermal", "gt/gt0/throttle_reason_thermal"},
        {"thermal", XE_FREQUENCY "throttle/reason_thermal"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(reasons); i++) {
        double value = read_number(card, reasons[i].path);
        if (!isnan(value) && !json_object_get(sensors, "throttle"))
            json_object_set_new(sensors, "throttle", json_array());
        if (value == 1)
            json_array_append_new(json_object_get(sensors, "throttle"), json_string(reasons[i].name));
    }
}

static json_t *read_sensors(const char *card)
{
    json_t *sensors = json_object();
    g_autofree char *state = read_text(card, "device/power/runtime_status");
    if (g_strcmp0(state, "suspended") == 0)
        return sensors; /* a read would wake it */
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
        if (!json_object_get(sensors, files[i].name))
            plausible_set(sensors, files[i].name, read_number(card, files[i].path) * files[i].scale);
    plausible_set(sensors, "clock_max_mhz", highest_level(card, "device/pp_dpm_sclk"));
    plausible_set(sensors, "memory_clock_max_mhz", highest_level(card, "device/pp_dpm_mclk"));
    read_link(card, sensors);
    plausible_set(sensors, "memory_free_bytes",
                  values_get_reading(sensors, "memory_total_bytes") -
                      values_get_reading(sensors, "memory_used_bytes"));
    read_throttles(card, sensors);
    return sensors;
}

static void read_card(const char *card, json_t *cards)
{
    g_autofree char *uevent = read_text(card, "device/uevent");
    g_auto(GStrv) lines = g_strsplit(uevent ? uevent : "", "\n", -1);
    const char *driver = g_environ_getenv(lines, "DRIVER"), *pci = g_environ_getenv(lines, "PCI_SLOT_NAME");
    if (!driver || !pci || !g_strv_contains((const char *const[]){"amdgpu", "i915", "xe", NULL}, driver))
        return;
    const char *vendor = g_str_equal(driver, "amdgpu") ? "AMD" : "Intel";
    g_autofree char *product = read_text(card, "device/product_name");
    g_autofree char *name =
        product && *product ? g_strdup(product) : g_strdup_printf("%s GPU %s", vendor, pci);
    struct utsname system;
    uname(&system);
    json_array_append_new(cards, json_pack("{so ss sn so so ss sf so s[]}", "name", values_text(name),
                                           "vendor", vendor, "uuid", "pci", values_text(pci), "driver",
                                           values_text(system.release), "source", driver, "time", clock_now(),
                                           "sensors", read_sensors(card), "users"));
}

void sysfs_read(json_t *cards)
{
    /* The card's connectors have longer names. */
    g_autofree char *pattern = procs_path("/sys/class/drm/card{[0-9],[0-9][0-9]}");
    glob_t found = {0};
    glob(pattern, GLOB_BRACE, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        read_card(found.gl_pathv[i], cards);
    globfree(&found);
}
