#include "client/sources/boinc/uptime.h"

#include <math.h>

#include "client/base/timer.h"
#include "client/base/values.h"
#include "client/core/queue.h"
#include "client/devices/devices.h"
#include "client/xml/writer.h"
#include "common/clock.h"

/* The fractions, and the Unix time up to which they count. They are kept with the local project, the one row
 * that always exists. */
#define STORED_AS "uptime"

/* As in the stock client, the past fades by e in ten days, and a longer absence than a fortnight says nothing
 * of the host's habits. */
static const double FADE_S = 10 * 86400.0, LONGEST_GAP_S = 14 * 86400.0;
static const double SAVE_INTERVAL_S = 1800;

struct uptime {
    struct services *services;
    struct timer *timer;
    double counted_at, slept; /* clock_now() and clock_slept() at the latest count */
    bool active, gpu_active;  /* since then */
};

static struct project *local_row(const struct services *services)
{
    return queue_find_project(services->queue, PROJECT_LOCAL);
}

static double fraction(const json_t *stored, const char *name)
{
    const json_t *value = json_object_get(stored, name);
    return json_is_number(value) ? json_number_value(value) : 1;
}

static double blend(double before, bool state, double span_s)
{
    return state + (before - state) * exp(-span_s / FADE_S);
}

/* Adds the time since the latest count, and `off_s` in which the daemon did not run. */
static void count(struct uptime *uptime, double off_s)
{
    json_t *data = local_row(uptime->services)->source_data;
    const json_t *stored = json_object_get(data, STORED_AS);
    double now = clock_now(), slept = clock_slept(), on_s = stored ? now - uptime->counted_at : 0;
    off_s += slept - uptime->slept;
    off_s = stored && off_s > 0 && off_s <= LONGEST_GAP_S ? off_s : 0;
    uptime->counted_at = now;
    uptime->slept = slept;
    if (queue_projects(uptime->services->queue)->len == 1) {
        json_object_del(data, STORED_AS);
        return;
    }
    double on = blend(blend(fraction(stored, "on_frac"), false, off_s), true, on_s);
    double active = blend(fraction(stored, "active_frac"), uptime->active, on_s);
    double gpu_active = blend(fraction(stored, "gpu_active_frac"), uptime->gpu_active, on_s);
    json_object_set_new(data, STORED_AS,
                        json_pack("{sf sf sf sf}", "on_frac", on, "active_frac", active, "gpu_active_frac",
                                  gpu_active, "time", clock_wall()));
}

/* Whether there are sound devices, and all are on hold. */
static bool all_held(const struct services *services, bool cards_only)
{
    const GPtrArray *devices = devices_all(services->devices);
    bool any = false;
    for (unsigned i = 0; i < devices->len; i++) {
        const struct device *device = devices->pdata[i];
        if (device_defect(device) || (cards_only && device->is_cpu))
            continue;
        if (!device_obstacle(device))
            return false;
        any = true;
    }
    return any;
}

static void on_devices(void *data)
{
    struct uptime *uptime = data;
    count(uptime, 0);
    uptime->active = !all_held(uptime->services, false);
    uptime->gpu_active = uptime->active && !all_held(uptime->services, true);
}

static void save(void *data)
{
    struct uptime *uptime = data;
    const struct project *local = local_row(uptime->services);
    on_devices(uptime);
    if (json_object_get(local->source_data, STORED_AS))
        queue_save_project(uptime->services->queue, local);
    timer_set(uptime->timer, SAVE_INTERVAL_S);
}

void *uptime_start(struct services *services, GError **error G_GNUC_UNUSED)
{
    struct uptime *uptime = g_new(struct uptime, 1);
    *uptime = (struct uptime){
        services, timer_new(services->base, save, uptime), clock_now(), clock_slept(), true, true};
    const json_t *stored = json_object_get(local_row(services)->source_data, STORED_AS);
    count(uptime, clock_wall() - values_get_real(stored, "time"));
    devices_observe(services->devices, on_devices, uptime);
    timer_set(uptime->timer, SAVE_INTERVAL_S);
    return uptime;
}

void uptime_stop(void *module)
{
    struct uptime *uptime = module;
    save(uptime);
    devices_unobserve(uptime->services->devices, on_devices, uptime);
    timer_destroy(uptime->timer);
    g_free(uptime);
}

double uptime_availability(const struct services *services)
{
    const json_t *stored = json_object_get(local_row(services)->source_data, STORED_AS);
    return fraction(stored, "on_frac") * fraction(stored, "gpu_active_frac");
}

void uptime_write(GString *out, const struct services *services)
{
    static const char *const NAMES[] = {"on_frac", "active_frac", "gpu_active_frac"};
    const json_t *stored = json_object_get(local_row(services)->source_data, STORED_AS);
    xml_open(out, "time_stats");
    for (size_t i = 0; i < G_N_ELEMENTS(NAMES); i++)
        xml_put_real(out, NAMES[i], fraction(stored, NAMES[i]));
    xml_close(out, "time_stats");
}
