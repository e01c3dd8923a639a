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
/* Timers stand still while the machine sleeps, but an order's time runs on. */
#define LONGEST_WAIT_S 5.0

static const char *const mode_names[] = {"auto", "always", "drain", "pause"};

struct orders {
    struct services *services;
    json_t *given; /* of {gpu, mode}, with an expiry if it has an end */
    struct timer *timer;
};

const char *orders_mode_name(enum order_mode mode)
{
    return mode_names[mode];
}

static enum order_mode mode_of(const json_t *order)
{
    for (size_t mode = 0; mode < G_N_ELEMENTS(mode_names); mode++)
        if (g_str_equal(values_get_text(order, "mode", ""), mode_names[mode]))
            return (enum order_mode)mode;
    return ORDER_AUTO;
}

/* NULL if there is none. */
static const json_t *order_for(const struct orders *orders, const struct device *device)
{
    const json_t *general = NULL;
    for (size_t i = 0; i < json_array_size(orders->given); i++) {
        const json_t *order = json_array_get(orders->given, i);
        const char *gpu = values_get_text(order, "gpu", NULL);
        if (expiry_left_s(order) <= 0)
            continue;
        if (!gpu)
            general = order;
        else if (device && g_str_equal(gpu, device->id))
            return order;
    }
    return general;
}

enum order_mode orders_mode(const struct services *services, const struct device *device,
                            double *seconds_left)
{
    const json_t *order = order_for(services->orders, device);
    if (seconds_left)
        *seconds_left = isfinite(expiry_left_s(order)) ? expiry_left_s(order) : 0;
    return mode_of(order);
}

static char *describe(const json_t *order, const char *state)
{
    double until = expiry_time(order);
    g_autoptr(GDateTime) end = isfinite(until) ? g_date_time_new_from_unix_local((gint64)until) : NULL;
    g_autofree char *when = end ? g_date_time_format(end, "%F %T") : NULL;
    return g_strdup_printf("%s by the user until %s", state, when ? when : "'pulsard resume'");
}

static bool has_tasks(const struct services *services, const struct device *device)
{
    const GPtrArray *held = services->dispatch ? dispatch_tasks(services->dispatch) : NULL;
    for (unsigned i = 0; held && i < held->len; i++)
        if (((const struct task *)held->pdata[i])->device == device)
            return true;
    return false;
}

static void hold_devices(void *data)
{
    const struct orders *orders = data;
    const struct services *services = orders->services;
    const GPtrArray *devices = devices_all(services->devices);
    for (unsigned i = 0; i < devices->len; i++) {
        const json_t *order = order_for(orders, devices->pdata[i]);
        g_autofree char *reason = NULL;
        if (mode_of(order) == ORDER_PAUSE)
            reason = describe(order, "paused");
        else if (mode_of(order) == ORDER_DRAIN && !has_tasks(services, devices->pdata[i]))
            reason = describe(order, "drained");
        devices_hold(services->devices, devices->pdata[i], HOLDER, reason);
    }
}

static void review(void *data)
{
    struct orders *orders = data;
    size_t count = json_array_size(orders->given);
    double soonest = INFINITY;
    for (size_t i = count; i-- > 0;) {
        double left = expiry_left_s(json_array_get(orders->given, i));
        if (left > 0)
            soonest = fmin(soonest, left);
        else
            json_array_remove(orders->given, i);
    }
    if (isfinite(soonest))
        timer_set(orders->timer, fmin(soonest, LONGEST_WAIT_S));
    if (json_array_size(orders->given) < count)
        devices_reconsider(orders->services->devices);
    else
        hold_devices(orders);
}

static void on_task(struct task *task G_GNUC_UNUSED, enum task_event event, void *data)
{
    struct orders *orders = data;
    if (event == TASK_EVENT_MOVED && json_array_size(orders->given))
        timer_set(orders->timer, 0); /* a drain may be over */
}

void orders_give(struct services *services, const char *gpu, enum order_mode mode, double seconds)
{
    struct orders *orders = services->orders;
    for (size_t i = json_array_size(orders->given); i-- > 0;) {
        const json_t *order = json_array_get(orders->given, i);
        const char *own = values_get_text(order, "gpu", NULL);
        if (g_strcmp0(own, gpu) == 0 || (!gpu && (mode < ORDER_DRAIN || mode_of(order) != ORDER_PAUSE)))
            json_array_remove(orders->given, i);
    }
    json_auto_t *fresh = json_pack("{so ss}", "gpu", values_text(gpu), "mode", mode_names[mode]);
    if (seconds > 0)
        expiry_set(fresh, fmin(seconds, ORDER_LONGEST_S));
    if (mode != ORDER_AUTO || (gpu && order_for(orders, NULL)))
        json_array_append(orders->given, fresh);
    log_info("%s: set to %s by the user", gpu ? gpu : "every card", mode_names[mode]);
    choices_save(services->store, "orders", orders->given);
    devices_reconsider(services->devices);
    timer_set(orders->timer, 0);
}

json_t *orders_to_json(const struct services *services)
{
    static const char *const states[] = {"resumed", "forced to run", "drained", "paused"};
    json_t *shown = json_array();
    for (size_t i = 0; i < json_array_size(services->orders->given); i++) {
        const json_t *order = json_array_get(services->orders->given, i);
        g_autofree char *text = mode_of(order) == ORDER_AUTO ? g_strdup("resumed by the user")
                                                             : describe(order, states[mode_of(order)]);
        if (expiry_left_s(order) > 0)
            json_array_append_new(
                shown, json_pack("{so ss so so}", "gpu", values_text(values_get_text(order, "gpu", NULL)),
                                 "mode", mode_names[mode_of(order)], "until", values_real(expiry_time(order)),
                                 "text", values_text(text)));
    }
    return shown;
}

struct orders *orders_load(struct services *services, GError **error)
{
    json_t *given = choices_load(services->store, "orders", error);
    if (!given)
        return NULL;
    struct orders *orders = g_new(struct orders, 1);
    *orders = (struct orders){services, given, timer_new(services->base, review, orders)};
    devices_observe(services->devices, hold_devices, orders);
    queue_observe(services->queue, on_task, orders);
    timer_set(orders->timer, 0);
    return orders;
}

void orders_destroy(struct orders *orders)
{
    devices_unobserve(orders->services->devices, hold_devices, orders);
    queue_unobserve(orders->services->queue, on_task, orders);
    timer_destroy(orders->timer);
    json_decref(orders->given);
    g_free(orders);
}
