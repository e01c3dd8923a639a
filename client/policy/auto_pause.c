#include "client/policy/auto_pause.h"

#include "client/base/pool.h"
#include "client/base/timer.h"
#include "client/base/values.h"
#include "client/devices/devices.h"
#include "client/policy/desktop.h"
#include "client/scheduler/run_mode.h"
#include "client/sensors/sensors.h"
#include "client/settings/hours.h"
#include "client/settings/value.h"
#include "common/clock.h"
#include "common/log.h"

#define LOOK_S 1.0
#define PROGRAMS_S 3.0 /* reading every process's name costs more */

/* One look at the desktop. While it is under way it belongs to the pool. */
struct look {
    struct auto_pause *auto_pause;
    bool at_user, at_power;
    double quiet_s;
    enum desktop_answer active, on_battery;
    const char *why_unknown;
    char *programs, *running; /* those to look for, or NULL; and the one that was found */
};

struct auto_pause {
    struct services *services;
    struct timer *timer;
    struct look seen;
    bool looking;
    char *program; /* of pause_for_programs, that runs; or NULL */
    double programs_due;
    GHashTable *crowded_at; /* struct device -> the clock_now() at which another program last used it */
};

static void hold(const struct auto_pause *auto_pause, struct device *device, const char *holder,
                 const char *reason)
{
    if (run_mode_of(auto_pause->services, device, NULL) == RUN_MODE_ALWAYS || device_defect(device))
        reason = NULL;
    if (!reason != !json_object_get(device->holds, holder))
        log_info("%s: %s%s", device->name, reason ? reason : "no longer paused for: ", reason ? "" : holder);
    devices_hold(auto_pause->services->devices, device, holder, reason);
}

/* The name of a program that takes too much of a card, or NULL. A desktop is always there, but takes little.
 */
static const char *neighbour_of(const struct device *device, double percent)
{
    const json_t *others = json_object_get(device->sensors, "others");
    for (size_t i = 0; i < json_array_size(others); i++)
        if (100 * values_get_real(json_array_get(others, i), "share") >= percent)
            return values_get_text(json_array_get(others, i), "name", "another program");
    return NULL;
}

static void hold_for_neighbour(struct auto_pause *auto_pause, struct device *device, bool wanted)
{
    const struct settings *settings = auto_pause->services->settings;
    struct setting_scope scope = device_scope(device);
    const char *name = neighbour_of(device, settings_real(settings, "gpu_in_use_percent", &scope));
    const double *last = g_hash_table_lookup(auto_pause->crowded_at, device);
    double now = clock_now();
    if (wanted && name) {
        g_autofree char *reason = g_strdup_printf("paused while %s uses the card", name);
        g_hash_table_replace(auto_pause->crowded_at, device, g_memdup2(&now, sizeof now));
        hold(auto_pause, device, "neighbour", reason);
    } else {
        bool lately = wanted && last && now - *last < settings_real(settings, "quiet_seconds", NULL);
        hold(auto_pause, device, "neighbour",
             lately ? "paused since another program has just used the card" : NULL);
    }
}

static bool is_set(const struct auto_pause *auto_pause, const char *name, const struct device *device)
{
    struct setting_scope scope = device_scope(device);
    return settings_bool(auto_pause->services->settings, name, &scope);
}

/* The owner may not know of a preference, so its source is named. */
static void hold_for(const struct auto_pause *auto_pause, struct device *device, const char *holder,
                     const char *setting, const char *reason)
{
    struct setting_scope scope = device_scope(device);
    const struct setting_value *value = settings_value(auto_pause->services->settings, setting, &scope);
    g_autofree char *sourced = reason && value && value->layer == LAYER_PREFERENCES
                                   ? g_strdup_printf("%s, by %s", reason, value->origin)
                                   : NULL;
    hold(auto_pause, device, holder, sourced ? sourced : reason);
}

/* False if no setting asks for it to be looked at again. */
static bool review_device(struct auto_pause *auto_pause, struct device *device)
{
    struct setting_scope scope = device_scope(device);
    const char *hours = settings_text(auto_pause->services->settings, "work_hours", &scope);
    g_autofree char *outside = g_strdup_printf("paused outside work_hours (%s)", hours);
    g_autofree char *running =
        auto_pause->program ? g_strdup_printf("paused while %s runs", auto_pause->program) : NULL;
    bool for_user = is_set(auto_pause, "pause_when_active", device);
    bool for_power = is_set(auto_pause, "pause_on_battery", device);
    bool for_others = is_set(auto_pause, "pause_when_gpu_in_use", device);
    hold_for(auto_pause, device, "hours", "work_hours", hours_include_now(hours, 0) ? NULL : outside);
    hold_for(auto_pause, device, "user", "pause_when_active",
             for_user && auto_pause->seen.active == DESKTOP_YES ? "paused while the user is active" : NULL);
    hold_for(auto_pause, device, "battery", "pause_on_battery",
             for_power && auto_pause->seen.on_battery == DESKTOP_YES ? "paused while on battery" : NULL);
    hold(auto_pause, device, "program", running);
    hold_for_neighbour(auto_pause, device, for_others);
    if (json_object_get(device->holds, "neighbour"))
        sensors_refresh(auto_pause->services->sensors);
    return *hours || for_user || for_power || for_others;
}

static bool review(struct auto_pause *auto_pause)
{
    const GPtrArray *devices = devices_all(auto_pause->services->devices);
    bool again = false;
    for (unsigned i = 0; i < devices->len; i++)
        again |= review_device(auto_pause, devices->pdata[i]);
    return again;
}

static void look_off_loop(void *data)
{
    struct look *look = data;
    if (look->at_user)
        look->active = desktop_user_is_active(look->quiet_s, &look->why_unknown);
    if (look->at_power)
        look->on_battery = desktop_is_on_battery();
    if (look->programs)
        look->running = desktop_find_program(look->programs);
}

static void on_looked(void *data)
{
    g_autofree struct look *look = data;
    g_autofree char *programs = g_steal_pointer(&look->programs), *running = g_steal_pointer(&look->running);
    if (programs && *settings_text(look->auto_pause->services->settings, "pause_for_programs", NULL))
        values_replace(&look->auto_pause->program, running);
    look->auto_pause->seen = *look;
    look->auto_pause->looking = false;
    review(look->auto_pause);
}

static bool is_set_anywhere(const struct auto_pause *auto_pause, const char *name)
{
    const GPtrArray *devices = devices_all(auto_pause->services->devices);
    for (unsigned i = 0; i < devices->len; i++)
        if (is_set(auto_pause, name, devices->pdata[i]))
            return true;
    return settings_bool(auto_pause->services->settings, name, NULL);
}

static void on_tick(void *data)
{
    struct auto_pause *auto_pause = data;
    struct look look = {auto_pause, is_set_anywhere(auto_pause, "pause_when_active"),
                        is_set_anywhere(auto_pause, "pause_on_battery"),
                        settings_real(auto_pause->services->settings, "quiet_seconds", NULL)};
    const char *programs = settings_text(auto_pause->services->settings, "pause_for_programs", NULL);
    bool wanted = look.at_user || look.at_power || *programs;
    if (!*programs)
        g_clear_pointer(&auto_pause->program, g_free);
    if (!wanted) {
        auto_pause->seen = look;
    } else if (!auto_pause->looking) {
        auto_pause->looking = true;
        if (*programs && clock_now() >= auto_pause->programs_due) {
            look.programs = g_strdup(programs);
            auto_pause->programs_due = clock_now() + PROGRAMS_S;
        }
        pool_run(auto_pause->services->pool, look_off_loop, on_looked, g_memdup2(&look, sizeof look));
    }
    if (review(auto_pause) || wanted)
        timer_set(auto_pause->timer, LOOK_S);
}

static void on_devices(void *data)
{
    timer_set(((struct auto_pause *)data)->timer, 0);
}

void *auto_pause_start(struct services *services, GError **error G_GNUC_UNUSED)
{
    struct auto_pause *auto_pause = g_new(struct auto_pause, 1);
    *auto_pause = (struct auto_pause){.services = services,
                                      .timer = timer_new(services->base, on_tick, auto_pause),
                                      .crowded_at = g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    devices_observe(services->devices, on_devices, auto_pause);
    timer_set(auto_pause->timer, 0);
    return services->auto_pause = auto_pause;
}

void auto_pause_stop(void *module)
{
    struct auto_pause *auto_pause = module;
    auto_pause->services->auto_pause = NULL;
    devices_unobserve(auto_pause->services->devices, on_devices, auto_pause);
    timer_destroy(auto_pause->timer);
    g_hash_table_unref(auto_pause->crowded_at);
    g_free(auto_pause->program);
    g_free(auto_pause);
}

void auto_pause_describe(const struct services *services, json_t *status)
{
    static const char *const users[] = {"unknown", "idle", "active"};
    static const char *const powers[] = {"unknown", "mains", "battery"};
    struct look seen = services->auto_pause ? services->auto_pause->seen : (struct look){0};
    json_t *conditions = json_pack("{ss ss? ss}", "user", seen.at_user ? users[seen.active] : "unwatched",
                                   "user_note", seen.active == DESKTOP_UNKNOWN ? seen.why_unknown : NULL,
                                   "power", seen.at_power ? powers[seen.on_battery] : "unwatched");
    json_object_set_new(status, "conditions", conditions);
}
