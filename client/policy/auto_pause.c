#include "client/policy/auto_pause.h"

#include "client/base/pool.h"
#include "client/base/timer.h"
#include "client/base/values.h"
#include "client/devices/devices.h"
#include "client/policy/desktop.h"
#include "client/scheduler/run_mode.h"
#include "client/sensors/sensors.h"
#include "client/settings/hours.h"
#include "common/clock.h"
#include "common/log.h"

#define LOOK_S 1.0

/* One look at the desktop. While it is under way it belongs to the pool. */
struct look {
    struct courtesy *courtesy;
    bool at_user, at_power;
    double quiet_s;
    enum desktop_answer active, on_battery;
    const char *why_unknown;
};

struct courtesy {
    struct services *services;
    struct timer *timer;
    struct look seen;
    bool looking;
    GHashTable *crowded_at; /* struct device -> the clock_now() at which another program last used it */
};

static void hold(const struct courtesy *courtesy, struct device *device, const char *holder,
                 const char *reason)
{
    if (orders_mode(courtesy->services, device, NULL) == ORDER_ALWAYS || device_defect(device))
        reason = NULL;
    if (!reason != !json_object_get(device->holds, holder))
        log_info("%s: %s%s", device->name, reason ? reason : "no longer paused for: ", reason ? "" : holder);
    devices_hold(courtesy->services->devices, device, holder, reason);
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

static void hold_for_neighbour(struct courtesy *courtesy, struct device *device, bool wanted)
{
    const struct settings *settings = courtesy->services->settings;
    struct setting_scope scope = device_scope(device);
    const char *name = neighbour_of(device, settings_real(settings, "gpu_in_use_percent", &scope));
    const double *last = g_hash_table_lookup(courtesy->crowded_at, device);
    double now = clock_now();
    if (wanted && name) {
        g_autofree char *reason = g_strdup_printf("paused while %s uses the card", name);
        g_hash_table_replace(courtesy->crowded_at, device, g_memdup2(&now, sizeof now));
        hold(courtesy, device, "neighbour", reason);
    } else {
        bool lately = wanted && last && now - *last < settings_real(settings, "quiet_seconds", NULL);
        hold(courtesy, device, "neighbour",
             lately ? "paused since another program has just used the card" : NULL);
    }
}

static bool is_set(const struct courtesy *courtesy, const char *name, const struct device *device)
{
    struct setting_scope scope = device_scope(device);
    return settings_bool(courtesy->services->settings, name, &scope);
}

/* False if no setting asks for it to be looked at again. */
static bool review_device(struct courtesy *courtesy, struct device *device, GDateTime *now)
{
    struct setting_scope scope = device_scope(device);
    const char *hours = settings_text(courtesy->services->settings, "work_hours", &scope);
    g_autofree char *outside = g_strdup_printf("paused outside work_hours (%s)", hours);
    bool within = hours_include(hours, g_date_time_get_day_of_week(now) - 1,
                                60 * g_date_time_get_hour(now) + g_date_time_get_minute(now));
    bool for_user = is_set(courtesy, "pause_when_active", device);
    bool for_power = is_set(courtesy, "pause_on_battery", device);
    bool for_others = is_set(courtesy, "pause_when_gpu_in_use", device);
    hold(courtesy, device, "hours", within ? NULL : outside);
    hold(courtesy, device, "user",
         for_user && courtesy->seen.active == DESKTOP_YES ? "paused while the user is active" : NULL);
    hold(courtesy, device, "battery",
         for_power && courtesy->seen.on_battery == DESKTOP_YES ? "paused while on battery" : NULL);
    hold_for_neighbour(courtesy, device, for_others);
    if (json_object_get(device->holds, "neighbour"))
        sensors_refresh(courtesy->services->sensors);
    return *hours || for_user || for_power || for_others;
}

static bool review(struct courtesy *courtesy)
{
    const GPtrArray *devices = devices_all(courtesy->services->devices);
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    bool again = false;
    for (unsigned i = 0; i < devices->len; i++)
        again |= review_device(courtesy, devices->pdata[i], now);
    return again;
}

static void look_off_loop(void *data)
{
    struct look *look = data;
    if (look->at_user)
        look->active = desktop_user_is_active(look->quiet_s, &look->why_unknown);
    if (look->at_power)
        look->on_battery = desktop_is_on_battery();
}

static void on_looked(void *data)
{
    g_autofree struct look *look = data;
    look->courtesy->seen = *look;
    look->courtesy->looking = false;
    review(look->courtesy);
}

static bool is_set_anywhere(const struct courtesy *courtesy, const char *name)
{
    const GPtrArray *devices = devices_all(courtesy->services->devices);
    for (unsigned i = 0; i < devices->len; i++)
        if (is_set(courtesy, name, devices->pdata[i]))
            return true;
    return settings_bool(courtesy->services->settings, name, NULL);
}

static void on_tick(void *data)
{
    struct courtesy *courtesy = data;
    struct look look = {courtesy, is_set_anywhere(courtesy, "pause_when_active"),
                        is_set_anywhere(courtesy, "pause_on_battery"),
                        settings_real(courtesy->services->settings, "quiet_seconds", NULL)};
    bool wanted = look.at_user || look.at_power;
    if (!wanted) {
        courtesy->seen = look;
    } else if (!courtesy->looking) {
        courtesy->looking = true;
        pool_run(courtesy->services->pool, look_off_loop, on_looked, g_memdup2(&look, sizeof look));
    }
    if (review(courtesy) || wanted)
        timer_set(courtesy->timer, LOOK_S);
}

static void on_devices(void *data)
{
    timer_set(((struct courtesy *)data)->timer, 0);
}

void *courtesy_start(struct services *services, GError **error G_GNUC_UNUSED)
{
    struct courtesy *courtesy = g_new(struct courtesy, 1);
    *courtesy = (struct courtesy){.services = services,
                                  .timer = timer_new(services->base, on_tick, courtesy),
                                  .crowded_at = g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    devices_observe(services->devices, on_devices, courtesy);
    timer_set(courtesy->timer, 0);
    return services->courtesy = courtesy;
}

void courtesy_stop(void *module)
{
    struct courtesy *courtesy = module;
    courtesy->services->courtesy = NULL;
    devices_unobserve(courtesy->services->devices, on_devices, courtesy);
    timer_destroy(courtesy->timer);
    g_hash_table_unref(courtesy->crowded_at);
    g_free(courtesy);
}

json_t *courtesy_to_json(const struct courtesy *courtesy)
{
    static const char *const users[] = {"unknown", "idle", "active"};
    static const char *const powers[] = {"unknown", "mains", "battery"};
    struct look seen = courtesy ? courtesy->seen : (struct look){0};
    return json_pack("{ss ss? ss}", "user", seen.at_user ? users[seen.active] : "unwatched", "user_note",
                     seen.active == DESKTOP_UNKNOWN ? seen.why_unknown : NULL, "power",
                     seen.at_power ? powers[seen.on_battery] : "unwatched");
}
