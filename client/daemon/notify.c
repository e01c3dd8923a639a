#include "client/daemon/notify.h"

#include <systemd/sd-daemon.h>

#include "client/base/timer.h"
#include "client/core/queue.h"
#include "client/devices/devices.h"
#include "client/store/store.h"
#include "common/log.h"

#define STATUS_PERIOD_S 2.0

struct notifier {
    struct services *services;
    struct timer *timer;
    double period_s;
    bool watched;
    char *status; /* as last sent */
};

static char *describe_devices(const struct devices *devices)
{
    if (!devices_known(devices))
        return g_strdup("looking for cards");
    unsigned usable = devices_usable(devices);
    if (usable > 0)
        return g_strdup_printf("%u device%s available", usable, usable == 1 ? "" : "s");
    const GPtrArray *all = devices_all(devices);
    for (unsigned i = 0; i < all->len; i++)
        if (!device_defect(all->pdata[i]))
            return g_strdup(device_shown_obstacle(all->pdata[i]));
    return g_strdup("no usable card; see 'pulsard doctor'");
}

static char *describe(const struct services *services)
{
    g_autofree char *trouble = store_trouble(services->store);
    g_autofree char *devices = describe_devices(services->devices);
    g_autofree char *text = g_strdup_printf(
        "%u running, %u waiting; %s", queue_count(services->queue, NULL, TASK_RUNNING),
        queue_count(services->queue, NULL, TASK_READY) + queue_count(services->queue, NULL, TASK_PREPARED),
        trouble ? trouble : devices);
    return log_printable(text); /* a newline would start another notification */
}

static void on_tick(void *data)
{
    struct notifier *notifier = data;
    if (notifier->watched)
        sd_notify(0, "WATCHDOG=1");
    char *status = describe(notifier->services);
    if (g_strcmp0(status, notifier->status) != 0)
        sd_notifyf(0, "STATUS=%s", status);
    g_free(notifier->status);
    notifier->status = status;
    timer_set(notifier->timer, notifier->period_s);
}

void *notify_start(struct services *services, GError **error G_GNUC_UNUSED)
{
    struct notifier *notifier = g_new(struct notifier, 1);
    uint64_t limit_us = 0;
    bool watched = sd_watchdog_enabled(0, &limit_us) > 0;
    *notifier = (struct notifier){
        .services = services,
        .timer = timer_new(services->base, on_tick, notifier),
        .period_s = watched ? MIN(STATUS_PERIOD_S, (double)limit_us / G_USEC_PER_SEC / 3) : STATUS_PERIOD_S,
        .watched = watched};
    if (g_getenv("NOTIFY_SOCKET"))
        timer_set(notifier->timer, 0);
    return notifier;
}

void notify_stop(void *module)
{
    struct notifier *notifier = module;
    timer_destroy(notifier->timer);
    g_free(notifier->status);
    g_free(notifier);
}
