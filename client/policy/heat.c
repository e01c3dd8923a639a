#include "client/policy/heat.h"

#include <math.h>

#include "client/base/timer.h"
#include "client/base/values.h"
#include "client/devices/devices.h"
#include "client/sensors/sensors.h"
#include "common/log.h"

#define HOLDER "hot"
#define COOLING_PERIOD_S 3.0

struct heat {
    struct services *services;
    struct timer *cooling;
    GHashTable *warned; /* devices that have a limit but no thermometer */
};

/* Returns whether it rests. With no reading, a card stays as it was. */
static bool review(struct heat *heat, struct device *device)
{
    const struct services *services = heat->services;
    struct setting_scope scope = device_scope(device);
    double limit = settings_real(services->settings, "temperature_limit", &scope);
    double cool = limit - settings_real(services->settings, "temperature_hysteresis", &scope);
    double temperature = values_get_reading(device->sensors, "temperature_c");
    bool resting = json_object_get(device->holds, HOLDER) != NULL;
    if (limit > 0 && isnan(temperature) && !device->is_cpu && g_hash_table_add(heat->warned, device))
        log_warning("%s gives no temperature, so temperature_limit cannot protect it", device->name);
    if (resting && (limit == 0 || temperature <= cool)) {
        log_info("%s may work again", device->name);
        devices_hold(services->devices, device, HOLDER, NULL);
        return false;
    }
    if (!resting && limit > 0 && temperature >= limit) {
        g_autofree char *reason = g_strdup_printf(
            "it reached %.0f °C (the limit is %g), and rests until %g °C", temperature, limit, cool);
        log_warning("%s: %s", device->name, reason);
        devices_hold(services->devices, device, HOLDER, reason);
        return true;
    }
    return resting;
}

static void on_reading(void *data)
{
    struct heat *heat = data;
    const GPtrArray *devices = devices_all(heat->services->devices);
    for (unsigned i = 0; i < devices->len; i++)
        if (review(heat, devices->pdata[i]))
            timer_set(heat->cooling, COOLING_PERIOD_S);
}

static void on_cooling(void *data)
{
    sensors_refresh(((struct heat *)data)->services->sensors);
}

void *heat_start(struct services *services, GError **error G_GNUC_UNUSED)
{
    struct heat *heat = g_new(struct heat, 1);
    *heat =
        (struct heat){services, timer_new(services->base, on_cooling, heat), g_hash_table_new(NULL, NULL)};
    sensors_observe(services->sensors, on_reading, heat);
    return heat;
}

void heat_stop(void *module)
{
    struct heat *heat = module;
    sensors_unobserve(heat->services->sensors, on_reading, heat);
    timer_destroy(heat->cooling);
    g_hash_table_unref(heat->warned);
    g_free(heat);
}
