#include "client/scheduler/run_mode.h"

#include <math.h>

#include "client/base/expiry.h"
#include "client/base/timer.h"
#include "client/base/values.h"
#include "client/core/choices.h"
#include "client/devices/devices.h"
#include "client/scheduler/dispatch.h"
#include "common/log.h"

#define HOLDER "paused"
/* Timers stand still while the machine sleeps, but a run mode's time runs on. */
#define LONGEST_WAIT_S 5.0

static const char *const mode_names[] = {"auto", "always", "drain", "pause"};

struct run_modes {
    struct services *services;
    json_t *given; /* of {gpu, mode}, with an expiry if it has an end */
    struct timer *timer;
};

const char *run_mode_name(enum run_mode mode)
{
    return mode_names[mode];
}

static enum run_mode mode_of(const json_t *entry)
{
    for (size_t mode = 0; mode < G_N_ELEMENTS(mode_names); mode++)
        if (g_str_equal(values_get_text(entry, "mode", ""), mode_names[mode]))
            return (enum run_mode)mode;
    return RUN_MODE_AUTO;
}

/* NULL if there is none. */
static const json_t *entry_for(const struct run_modes *run_modes, const struct device *device)
{
    const json_t *general = NULL;
    for (size_t i = 0; i < json_array_size(run_modes->given); i++) {
        const json_t *entry = json_array_get(run_modes->given, i);
        const char *gpu = values_get_text(entry, "gpu", NULL);
        if (expiry_left_s(entry) <= 0)
            continue;
        if (!gpu)
            general = entry;
        else if (device && g_str_equal(gpu, device->id))
            return entry;
    }
    return general;
}

enum run_mode run_mode_of(const struct services *services, const struct device *device, double *seconds_left)
{
    const json_t *entry = entry_for(services->run_modes, device);
    if (seconds_left)
        *seconds_left = isfinite(expiry_left_s(entry)) ? expiry_left_s(entry) : 0;
    return mode_of(entry);
}

static char *describe(const json_t *entry, const char *state)
{
    double until = expiry_time(entry);
    g_autoptr(GDateTime) end = isfinite(until) ? g_date_time_new_from_unix_local((gint64)until) : NULL;
    g_autofree char *when = end ? g_date_time_format(end, "%F %T") : NULL;
    return g_strdup_printf("%s by the user until %s", state, when ? when : "'pulsard resume'");
}

static bool has_tasks(const struct services *services, const struct device *device)
{
    const GPtrArray *placed = services->dispatch ? dispatch_tasks(services->dispatch) : NULL;
    for (unsigned i = 0; placed && i < placed->len; i++)
        if (((const struct task *)placed->pdata[i])->device == device)
            return true;
    return false;
}

static void hold_devices(void *data)
{
    const struct run_modes *run_modes = data;
    const struct services *services = run_modes->services;
    const GPtrArray *devices = devices_all(services->devices);
    for (unsigned i = 0; i < devices->len; i++) {
        const json_t *entry = entry_for(run_modes, devices->pdata[i]);
        g_autofree char *reason = NULL;
        if (mode_of(entry) == RUN_MODE_PAUSE)
            reason = describe(entry, "paused");
        else if (mode_of(entry) == RUN_MODE_DRAIN && !has_tasks(services, devices->pdata[i]))
            reason = describe(entry, "drained");
        devices_hold(services->devices, devices->pdata[i], HOLDER, reason);
    }
}

static void review(void *data)
{
    struct run_modes *run_modes = data;
    size_t count = json_array_size(run_modes->given);
    double soonest = INFINITY;
    for (size_t i = count; i-- > 0;) {
        double left = expiry_left_s(json_array_get(run_modes->given, i));
        if (left > 0)
            soonest = fmin(soonest, left);
        else
            json_array_remove(run_modes->given, i);
    }
    if (isfinite(soonest))
        timer_set(run_modes->timer, fmin(soonest, LONGEST_WAIT_S));
    if (json_array_size(run_modes->given) < count)
        devices_reconsider(run_modes->services->devices);
    else
        hold_devices(run_modes);
}

static void on_task(struct task *task G_GNUC_UNUSED, enum task_event event, void *data)
{
    struct run_modes *run_modes = data;
    if (event == TASK_EVENT_MOVED && json_array_size(run_modes->given))
        timer_set(run_modes->timer, 0); /* a drain may be over */
}

void run_mode_set(struct services *services, const char *gpu, enum run_mode mode, double seconds)
{
    struct run_modes *run_modes = services->run_modes;
    for (size_t i = json_array_size(run_modes->given); i-- > 0;) {
        const json_t *entry = json_array_get(run_modes->given, i);
        const char *own = values_get_text(entry, "gpu", NULL);
        if (g_strcmp0(own, gpu) == 0 || (!gpu && (mode < RUN_MODE_DRAIN || mode_of(entry) != RUN_MODE_PAUSE)))
            json_array_remove(run_modes->given, i);
    }
    json_auto_t *fresh = json_pack("{so ss}", "gpu", values_text(gpu), "mode", mode_names[mode]);
    if (seconds > 0)
        expiry_set(fresh, fmin(seconds, RUN_MODE_LONGEST_S));
    if (mode != RUN_MODE_AUTO || (gpu && entry_for(run_modes, NULL)))
        json_array_append(run_modes->given, fresh);
    log_info("%s: set to %s by the user", gpu ? gpu : "every card", mode_names[mode]);
    choices_save(services->store, "orders", run_modes->given);
    devices_reconsider(services->devices);
    timer_set(run_modes->timer, 0);
}

json_t *run_mode_to_json(const struct services *services)
{
    static const char *const states[] = {"resumed", "forced to run", "drained", "paused"};
    json_t *shown = json_array();
    for (size_t i = 0; i < json_array_size(services->run_modes->given); i++) {
        const json_t *entry = json_array_get(services->run_modes->given, i);
        g_autofree char *text = mode_of(entry) == RUN_MODE_AUTO ? g_strdup("resumed by the user")
                                                                : describe(entry, states[mode_of(entry)]);
        if (expiry_left_s(entry) > 0)
            json_array_append_new(
                shown, json_pack("{so ss so so}", "gpu", values_text(values_get_text(entry, "gpu", NULL)),
                                 "mode", mode_names[mode_of(entry)], "until", values_real(expiry_time(entry)),
                                 "text", values_text(text)));
    }
    return shown;
}

struct run_modes *run_mode_load(struct services *services, GError **error)
{
    json_t *given = choices_load(services->store, "orders", error);
    if (!given)
        return NULL;
    struct run_modes *run_modes = g_new(struct run_modes, 1);
    *run_modes = (struct run_modes){services, given, timer_new(services->base, review, run_modes)};
    devices_observe(services->devices, hold_devices, run_modes);
    queue_observe(services->queue, on_task, run_modes);
    timer_set(run_modes->timer, 0);
    return run_modes;
}

void run_mode_destroy(struct run_modes *run_modes)
{
    devices_unobserve(run_modes->services->devices, hold_devices, run_modes);
    queue_unobserve(run_modes->services->queue, on_task, run_modes);
    timer_destroy(run_modes->timer);
    json_decref(run_modes->given);
    g_free(run_modes);
}
