/* NVIDIA's management library, for the cards of the scenario. tests/system/support/cards.py describes its
 * keys. */
#include <math.h>
#include <sys/stat.h>

#include "client/sampler/nvml_api.h"
#include "tests/mocks/scenario.h"

#define SAMPLE_US (G_USEC_PER_SEC / 5)
#define SAMPLES_KEPT 72
#define USER_LIMIT 32

#define X(member, symbol, parameters) MOCK_EXPORT int symbol parameters;
NVML_CALLS(X)
#undef X

static int number_of(nvml_handle card)
{
    return GPOINTER_TO_INT(card) - 1;
}

/* A card that lacks a key lacks the sensor. */
static int status_of(nvml_handle card, const char *key)
{
    int fault = scenario_fault(number_of(card), "nvml", NVML_GPU_LOST);
    return fault ? fault : scenario_text(number_of(card), key)[0] ? NVML_OK : NVML_NOT_SUPPORTED;
}

static int get_number(nvml_handle card, const char *key, unsigned *value)
{
    *value = (unsigned)scenario_number(number_of(card), key);
    return status_of(card, key);
}

static int get_text(nvml_handle card, const char *key, char *text, unsigned size)
{
    g_strlcpy(text, scenario_text(number_of(card), key), size);
    return status_of(card, key);
}

#define PLAIN(symbol, key)                                                                                   \
    int symbol(nvml_handle card, unsigned *value)                                                            \
    {                                                                                                        \
        return get_number(card, key, value);                                                                 \
    }
PLAIN(nvmlDeviceGetPowerUsage, "power_mw")
PLAIN(nvmlDeviceGetEnforcedPowerLimit, "power_limit_mw")
PLAIN(nvmlDeviceGetCurrPcieLinkGeneration, "generation")
PLAIN(nvmlDeviceGetMaxPcieLinkGeneration, "generation_max")
PLAIN(nvmlDeviceGetCurrPcieLinkWidth, "width")
PLAIN(nvmlDeviceGetMaxPcieLinkWidth, "width_max")

int nvmlInit_v2(void)
{
    return scenario_fault(SCENARIO_DRIVER, "nvmlInit", 0);
}

/* The stock client uses these two. */
MOCK_EXPORT int nvmlInit(void);
MOCK_EXPORT int nvmlShutdown(void);

int nvmlInit(void)
{
    return nvmlInit_v2();
}

int nvmlShutdown(void)
{
    return NVML_OK;
}

int nvmlSystemGetDriverVersion(char *text, unsigned size)
{
    g_strlcpy(text, scenario_text(SCENARIO_DRIVER, "version"), size);
    return NVML_OK;
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
    for (*count = 0; scenario_has_card((int)*count);)
        ++*count;
    return NVML_OK;
}

/* In the reverse of the other APIs' order. */
int nvmlDeviceGetHandleByIndex_v2(unsigned index, nvml_handle *card)
{
    unsigned count;
    nvmlDeviceGetCount_v2(&count);
    *card = GUINT_TO_POINTER(count - index);
    return NVML_OK;
}

int nvmlDeviceGetName(nvml_handle card, char *text, unsigned size)
{
    return get_text(card, "name", text, size);
}

int nvmlDeviceGetUUID(nvml_handle card, char *text, unsigned size)
{
    return get_text(card, "uuid", text, size);
}

int nvmlDeviceGetPciInfo_v3(nvml_handle card, struct nvml_pci *pci)
{
    uint32_t parts[4];
    scenario_pci(number_of(card), parts);
    *pci = (struct nvml_pci){.domain = parts[0], .bus = parts[1], .device = parts[2]};
    return status_of(card, "pci");
}

/* For the calls that have an old and a new form. */
static int status_in_form(nvml_handle card, const char *key, const char *form)
{
    return scenario_lists(number_of(card), "lacks_calls", form) ? NVML_NOT_SUPPORTED : status_of(card, key);
}

int nvmlDeviceGetTemperature(nvml_handle card, int sensor G_GNUC_UNUSED, unsigned *value)
{
    *value = (unsigned)scenario_number(number_of(card), "temperature");
    return status_in_form(card, "temperature", "old");
}

int nvmlDeviceGetTemperatureV(nvml_handle card, struct nvml_temperature *reading)
{
    if (reading->version != 0x0100000c) /* nvmlTemperature_v1 */
        return NVML_NOT_SUPPORTED;
    reading->celsius = (int)scenario_number(number_of(card), "temperature");
    return status_in_form(card, "temperature", "new");
}

int nvmlDeviceGetClockInfo(nvml_handle card, int clock, unsigned *value)
{
    return get_number(card, clock == NVML_SM_CLOCK ? "sm_clock" : "memory_clock", value);
}

int nvmlDeviceGetMaxClockInfo(nvml_handle card, int clock, unsigned *value)
{
    return get_number(card, clock == NVML_SM_CLOCK ? "sm_clock_max" : "memory_clock_max", value);
}

int nvmlDeviceGetTotalEnergyConsumption(nvml_handle card, unsigned long long *energy_mj)
{
    *energy_mj = g_get_monotonic_time() / 1000 * scenario_number(number_of(card), "counted_w");
    return status_of(card, "counted_w");
}

int nvmlDeviceGetCurrentClocksThrottleReasons(nvml_handle card, unsigned long long *bits)
{
    *bits = scenario_number(number_of(card), "throttle");
    return status_in_form(card, "throttle", "old");
}

int nvmlDeviceGetCurrentClocksEventReasons(nvml_handle card, unsigned long long *bits)
{
    *bits = scenario_number(number_of(card), "throttle");
    return status_in_form(card, "throttle", "new");
}

int nvmlDeviceGetMemoryInfo(nvml_handle card, struct nvml_memory *memory)
{
    memory->total = scenario_number(number_of(card), "memory_bytes");
    memory->used = scenario_number(number_of(card), "memory_used");
    memory->free = memory->total - memory->used;
    return status_of(card, "memory_used");
}

int nvmlDeviceGetUtilizationRates(nvml_handle card, struct nvml_utilization *utilization)
{
    return get_number(card, "utilization", &utilization->gpu);
}

int nvmlDeviceGetMigMode(nvml_handle card, unsigned *current, unsigned *pending)
{
    *pending = 0;
    return get_number(card, "mig", current);
}

struct users {
    unsigned count, pids[USER_LIMIT];
    double shares[USER_LIMIT], total;
};

/* Mean shares over the last so many seconds: a process has had its share since its file was written. */
static struct users read_users(nvml_handle card, double span_s)
{
    struct users users = {0};
    const char *path = scenario_text(number_of(card), "users");
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    for (const char *name; folder && users.count < USER_LIMIT && (name = g_dir_read_name(folder));) {
        g_autofree char *file = g_build_filename(path, name, NULL), *text = NULL;
        struct stat status;
        if (!g_ascii_isdigit(*name) || stat(file, &status) != 0 ||
            !g_file_get_contents(file, &text, NULL, NULL))
            continue;
        double age_s = (double)g_get_real_time() * 1e-6 - (double)status.st_mtime -
                       (double)status.st_mtim.tv_nsec * 1e-9;
        users.pids[users.count] = (unsigned)g_ascii_strtoull(name, NULL, 10);
        users.total += users.shares[users.count++] = g_ascii_strtod(text, NULL) * fmin(1, age_s / span_s);
    }
    return users;
}

int nvmlDeviceGetComputeRunningProcesses_v2(nvml_handle card, unsigned *count, struct nvml_process *processes)
{
    struct users users = read_users(card, 1);
    bool fits = users.count <= *count;
    *count = users.count;
    for (unsigned i = 0; fits && i < users.count; i++)
        processes[i] = (struct nvml_process){users.pids[i], 300 << 20};
    return fits ? status_of(card, "users") : NVML_TOO_SMALL;
}

/* Gives each of the samples to one process, as the driver does. */
static void draw(struct users *users, int64_t samples)
{
    double drawn[USER_LIMIT] = {0};
    for (int64_t sample = 0; sample < samples; sample++) {
        double point = g_random_double() * fmax(1, users->total);
        for (unsigned i = 0; i < users->count && point >= 0; i++)
            if ((point -= users->shares[i]) < 0)
                drawn[i] += 1.0 / (double)samples;
    }
    memcpy(users->shares, drawn, sizeof drawn);
}

int nvmlDeviceGetProcessUtilization(nvml_handle card, struct nvml_sample *samples, unsigned *count,
                                    unsigned long long since_us)
{
    int status = scenario_number(number_of(card), "mig") ? NVML_NOT_SUPPORTED : status_of(card, "users");
    if (status != NVML_OK)
        return status;
    int64_t newest =
        (g_get_real_time() - G_USEC_PER_SEC * scenario_number(number_of(card), "lag_s")) / SAMPLE_US;
    int64_t fresh = MIN(newest - (int64_t)since_us / SAMPLE_US, SAMPLES_KEPT);
    struct users users = read_users(card, (double)fresh * SAMPLE_US * 1e-6);
    if (scenario_number(number_of(card), "draw"))
        draw(&users, fresh);
    unsigned room = *count;
    *count = 0;
    for (unsigned i = 0; fresh > 0 && i < users.count && *count < room; i++)
        if (users.shares[i] > 0)
            samples[(*count)++] = (struct nvml_sample){users.pids[i], newest * SAMPLE_US,
                                                       (unsigned)lround(100 * users.shares[i])};
    return *count ? NVML_OK : NVML_NOT_FOUND;
}
