#include "client/sampler/nvml.h"

#include <dlfcn.h>
#include <math.h>

#include "client/base/values.h"
#include "client/sampler/nvml_api.h"
#include "client/sampler/plausible.h"
#include "client/sampler/procs.h"
#include "client/sampler/sampler.h"
#include "common/clock.h"
#include "common/error.h"

#define CARD_LIMIT 64
#define PROCESS_LIMIT 1024

/* The driver keeps its samples for about 10 s. */
#define LONGEST_SPAN_S 8.0

/* After so many readings of a busy card with no sample, the driver's clock is taken to lag ours. */
#define SILENT_READINGS 3

/* Where the reading of one card's samples has got to. */
struct cursor {
    double read_at; /* clock_now(), or 0 */
    double since;   /* seconds on the driver's clock */
    double skew_s;  /* the driver's clock less clock_wall() */
    int silent;
};

struct nvml {
#define X(member, symbol, parameters) int(*member) parameters; /* NOLINT(bugprone-macro-parentheses) */
    NVML_CALLS(X)
#undef X
    struct cursor cursors[CARD_LIMIT];
};

/* An older driver lacks some calls. */
#define CALL(nvml, member, ...) ((nvml)->member ? (nvml)->member(__VA_ARGS__) : NVML_NOT_SUPPORTED)

struct nvml *nvml_open(GError **error)
{
    void *library = dlopen(NVML_LIBRARY, RTLD_NOW);
    if (!library) {
        error_set(error, ERROR_DEVICE, "%s", dlerror());
        return NULL;
    }
    g_autofree struct nvml *nvml = g_new0(struct nvml, 1);
#define X(member, symbol, parameters) *(void **)&nvml->member = dlsym(library, #symbol);
    NVML_CALLS(X)
#undef X
    int status = nvml->init ? nvml->init() : NVML_NOT_SUPPORTED;
    if (status == NVML_OK)
        return g_steal_pointer(&nvml);
    const char *(*explain)(int) = (const char *(*)(int))dlsym(library, "nvmlErrorString");
    error_set(error, ERROR_DEVICE, NVML_LIBRARY " did not start: %s (%d)",
              explain ? explain(status) : "error", status);
    return NULL;
}

static void read_numbers(const struct nvml *nvml, nvml_handle card, json_t *sensors)
{
    const struct {
        const char *name;
        int (*call)(nvml_handle, unsigned *);
        double scale;
    } plain[] = {
        {"power_w", nvml->power, 1e-3},           {"power_limit_w", nvml->power_limit, 1e-3},
        {"pcie_generation", nvml->generation, 1}, {"pcie_generation_max", nvml->generation_max, 1},
        {"pcie_width", nvml->width, 1},           {"pcie_width_max", nvml->width_max, 1},
    };
    const struct {
        const char *name;
        int (*call)(nvml_handle, int, unsigned *);
        int which;
    } chosen[] = {
        {"clock_mhz", nvml->clock, NVML_SM_CLOCK},
        {"clock_max_mhz", nvml->clock_max, NVML_SM_CLOCK},
        {"memory_clock_mhz", nvml->clock, NVML_MEMORY_CLOCK},
        {"memory_clock_max_mhz", nvml->clock_max, NVML_MEMORY_CLOCK},
    };
    unsigned long long energy;
    if (CALL(nvml, energy, card, &energy) == NVML_OK)
        plausible_set(sensors, "energy_j", (double)energy * 1e-3);
    unsigned value;
    for (size_t i = 0; i < G_N_ELEMENTS(plain); i++)
        if (CALL(&plain[i], call, card, &value) == NVML_OK)
            plausible_set(sensors, plain[i].name, value * plain[i].scale);
    for (size_t i = 0; i < G_N_ELEMENTS(chosen); i++)
        if (CALL(&chosen[i], call, card, chosen[i].which, &value) == NVML_OK)
            plausible_set(sensors, chosen[i].name, value);
}

static double read_temperature(const struct nvml *nvml, nvml_handle card)
{
    struct nvml_temperature reading = {.version = NVML_TEMPERATURE_VERSION, .sensor = NVML_CORE_SENSOR};
    if (CALL(nvml, temperature, card, &reading) == NVML_OK)
        return reading.celsius;
    unsigned celsius;
    return CALL(nvml, old_temperature, card, NVML_CORE_SENSOR, &celsius) == NVML_OK ? (double)celsius : NAN;
}

static json_t *name_throttles(unsigned long long bits)
{
    static const struct {
        unsigned long long bits;
        const char *name;
    } reasons[] = {
        {0x04, "power"},       {0x20 | 0x40, "thermal"}, {0x08, "hardware"},
        {0x80, "power brake"}, {0x02, "clock setting"},
    };
    json_t *names = json_array();
    for (size_t i = 0; i < G_N_ELEMENTS(reasons); i++)
        if (bits & reasons[i].bits)
            json_array_append_new(names, json_string(reasons[i].name));
    return names;
}

static json_t *read_sensors(const struct nvml *nvml, nvml_handle card)
{
    json_t *sensors = json_object();
    read_numbers(nvml, card, sensors);
    plausible_set(sensors, "temperature_c", read_temperature(nvml, card));
    struct nvml_memory memory;
    if (CALL(nvml, memory, card, &memory) == NVML_OK && memory.total > 0) {
        plausible_set(sensors, "memory_total_bytes", (double)memory.total);
        plausible_set(sensors, "memory_used_bytes", (double)memory.used);
        plausible_set(sensors, "memory_free_bytes", (double)memory.free);
    }
    struct nvml_utilization utilization;
    if (CALL(nvml, utilization, card, &utilization) == NVML_OK)
        plausible_set(sensors, "utilization", utilization.gpu / 100.0);
    unsigned long long throttle;
    if ((CALL(nvml, throttle, card, &throttle) == NVML_OK ||
         CALL(nvml, old_throttle, card, &throttle) == NVML_OK) &&
        throttle <= G_MAXUINT16)
        json_object_set_new(sensors, "throttle", name_throttles(throttle));
    unsigned mig, pending;
    json_object_set_new(sensors, "mig",
                        json_boolean(CALL(nvml, mig, card, &mig, &pending) == NVML_OK && mig == 1));
    return sensors;
}

static json_t *find_user(json_t *users, unsigned pid)
{
    for (size_t i = 0; i < json_array_size(users); i++)
        if (values_get_real(json_array_get(users, i), "pid") == (pid_t)pid)
            return json_array_get(users, i);
    json_t *user = procs_describe((pid_t)pid);
    json_array_append_new(users, user);
    return user;
}

static void list_users(int (*list)(nvml_handle, unsigned *, struct nvml_process *), nvml_handle card,
                       json_t *users)
{
    g_autofree struct nvml_process *processes = g_new0(struct nvml_process, PROCESS_LIMIT);
    unsigned count = PROCESS_LIMIT;
    if (!list || list(card, &count, processes) != NVML_OK)
        return;
    for (unsigned i = 0; i < MIN(count, PROCESS_LIMIT); i++)
        plausible_set(find_user(users, processes[i].pid), "memory_bytes", (double)processes[i].memory);
}

/* Sets *count, to 0 if there are none; false if the driver cannot say. */
static bool fetch_samples(const struct nvml *nvml, nvml_handle card, double since,
                          struct nvml_sample *samples, unsigned *count)
{
    *count = PROCESS_LIMIT;
    int status = CALL(nvml, samples, card, samples, count, (unsigned long long)llround(since * 1e6));
    *count = status == NVML_OK ? MIN(*count, PROCESS_LIMIT) : 0;
    return status == NVML_OK || status == NVML_NOT_FOUND;
}

static double newest(const struct nvml_sample *samples, unsigned count, double limit)
{
    double time = 0;
    for (unsigned i = 0; i < count; i++)
        if ((double)samples[i].time_us * 1e-6 < limit)
            time = MAX(time, (double)samples[i].time_us * 1e-6);
    return time;
}

/* Each sample is a process's mean share since the cursor. Some are padding, with no pid. */
static void credit_users(const struct nvml_sample *samples, unsigned count, double span_s, json_t *users)
{
    double percent = 0;
    for (unsigned i = 0; i < count; i++)
        percent += samples[i].sm <= 100 ? samples[i].sm : 0;
    for (unsigned i = 0; i < count; i++) {
        if (!samples[i].sm)
            continue;
        json_t *user = find_user(users, samples[i].pid);
        double busy_s = values_get_real(user, "busy_s") + span_s * samples[i].sm / MAX(percent, 100);
        if (samples[i].sm <= 100)
            json_object_set_new(user, "busy_s", json_real(busy_s));
        else
            json_object_set_new(user, "dropped", json_true());
    }
}

/* Returns the seconds that the samples cover, or NAN if the card gives none. */
static double read_samples(const struct nvml *nvml, nvml_handle card, struct cursor *cursor, bool busy,
                           json_t *users)
{
    g_autofree struct nvml_sample *samples = g_new0(struct nvml_sample, PROCESS_LIMIT);
    double now = clock_now(), wall = clock_wall(), driver_now = wall + cursor->skew_s;
    double span_s = cursor->read_at > 0 ? MIN(now - cursor->read_at, LONGEST_SPAN_S) : 0;
    cursor->read_at = now;
    cursor->since = MAX(cursor->since, driver_now - span_s - 2 * SAMPLER_SAMPLE_S);
    unsigned count;
    if (!fetch_samples(nvml, card, cursor->since, samples, &count))
        return NAN;
    credit_users(samples, count, span_s, users);
    double latest = newest(samples, count, wall + 86400);
    cursor->since = MAX(cursor->since, latest);
    cursor->silent = busy && latest == 0 ? cursor->silent + 1 : 0;
    if (cursor->silent >= SILENT_READINGS && fetch_samples(nvml, card, 0, samples, &count) &&
        (latest = newest(samples, count, wall + 86400)) > 0)
        *cursor = (struct cursor){.read_at = now, .since = latest, .skew_s = latest - wall};
    return cursor->silent ? 0 : span_s;
}

static json_t *read_text(int (*call)(nvml_handle, char *, unsigned), nvml_handle card)
{
    char text[NVML_TEXT_SIZE + 1] = "";
    return values_text(call && call(card, text, NVML_TEXT_SIZE) == NVML_OK && text[0] ? text : NULL);
}

static bool has_mps_server(const json_t *users)
{
    for (size_t i = 0; i < json_array_size(users); i++)
        if (g_str_has_prefix(values_get_text(json_array_get(users, i), "name", ""), "nvidia-cuda-mps"))
            return true;
    return false;
}

static json_t *read_card(const struct nvml *nvml, nvml_handle card, struct cursor *cursor, const char *driver)
{
    double time = clock_now();
    json_t *sensors = read_sensors(nvml, card), *users = json_array();
    list_users(nvml->computing, card, users);
    list_users(nvml->drawing, card, users);
    double span_s = read_samples(nvml, card, cursor, values_get_real(sensors, "utilization") > 0.5, users);
    json_object_set_new(sensors, "mps", json_boolean(has_mps_server(users)));
    struct nvml_pci pci;
    json_t *address = CALL(nvml, pci, card, &pci) == NVML_OK
                          ? json_sprintf("%04x:%02x:%02x.0", pci.domain, pci.bus, pci.device)
                          : json_null();
    return json_pack("{so ss so so so ss so sf so so}", "name", read_text(nvml->name, card), "vendor",
                     "NVIDIA", "uuid", read_text(nvml->uuid, card), "pci", address, "driver",
                     values_text(driver), "source", "nvml", "sensors", sensors, "time", time, "span_s",
                     values_real(span_s), "users", users);
}

void nvml_read(struct nvml *nvml, json_t *cards)
{
    char driver[NVML_TEXT_SIZE + 1] = "";
    bool has_driver = CALL(nvml, driver, driver, NVML_TEXT_SIZE) == NVML_OK;
    unsigned count = 0;
    if (CALL(nvml, count, &count) != NVML_OK)
        return;
    for (unsigned i = 0; i < MIN(count, CARD_LIMIT); i++) {
        nvml_handle card;
        if (CALL(nvml, handle, i, &card) == NVML_OK)
            json_array_append_new(cards,
                                  read_card(nvml, card, &nvml->cursors[i], has_driver ? driver : NULL));
    }
}
