/* What all projects share: the HTTP client, the host's description, and the timer that steers them. */
#include <math.h>

#include "client/base/pool.h"
#include "client/base/timer.h"
#include "client/boinc/content.h"
#include "client/devices/devices.h"
#include "client/settings/settings.h"
#include "client/sources/boinc/state.h"
#include "common/clock.h"
#include "common/log.h"

static const double GIB = 1 << 30, DISK_FRESH_S = 5;

struct measurement {
    struct hub *hub;
    char *path;
    double total, available;
};

static void measure(void *data)
{
    struct measurement *measurement = data;
    content_disk_space(measurement->path, &measurement->total, &measurement->available);
    if (measurement->total == 0) /* a file system that will not say is not a full one */
        measurement->total = measurement->available = 1000 * GIB;
}

static void measured(void *data)
{
    g_autofree struct measurement *measurement = data;
    g_autofree char *path = measurement->path;
    struct hub *hub = measurement->hub;
    if (!hub->closed) {
        hub->host.disk_total = measurement->total;
        hub->host.disk_free = measurement->available;
        hub->measured_at = clock_now();
        hub->measuring = false;
        hub_wake(hub);
    }
    g_rc_box_release(hub);
}

static void warn_of_nonsense(struct hub *hub)
{
    const GPtrArray *devices = devices_all(hub->services->devices);
    for (unsigned i = 0; i < devices->len; i++) {
        struct device *device = devices->pdata[i];
        if (!host_figures_are_sane(device) && g_hash_table_add(hub->warned, device))
            log_warning(
                "%s: its driver claims %d units at %d MHz, which cannot be; projects are told %.0f GFLOPS",
                device->name, device->units, device->clock_mhz, boinc_device_flops(device) / 1e9);
    }
}

static void tick(void *data)
{
    struct hub *hub = data;
    if (!hub->measuring && (hub->measured_at == 0 || clock_now() - hub->measured_at > DISK_FRESH_S)) {
        struct measurement *measurement = g_new0(struct measurement, 1);
        measurement->hub = g_rc_box_acquire(hub);
        measurement->path = g_strdup(hub->services->state_dir);
        hub->measuring = true;
        pool_run(hub->services->pool, measure, measured, measurement);
    }
    if (hub->measured_at == 0 || !devices_known(hub->services->devices))
        return;
    warn_of_nonsense(hub);
    hub->stale = false;
    hub->steered_at = clock_now();
    double wait_s = steer_projects(hub);
    if (!hub->stale)
        timer_set(hub->timer, wait_s);
}

void hub_wake(struct hub *hub)
{
    /* Steering visits every task, so a long queue is steered less often. */
    double pause_s = 0.02 + queue_count(hub->services->queue, NULL, TASK_READY) / 5000.0;
    hub->stale = true;
    timer_set(hub->timer, fmax(hub->steered_at + pause_s - clock_now(), 0));
}

static void on_devices(void *data)
{
    hub_wake(data);
}

static void on_task(struct task *task, enum task_event event, void *data)
{
    struct boinc_project *project = project_of(task->project);
    struct held *held = project ? g_hash_table_lookup(project->held, task) : NULL;
    if (held && event == TASK_EVENT_ENDING)
        outcome_note(held);
    if (event == TASK_EVENT_ENDING || (held && event == TASK_EVENT_MOVED))
        hub_wake(data);
}

struct hub *hub_join(struct services *services, struct boinc_project *project)
{
    const GPtrArray *rows = queue_projects(services->queue);
    struct hub *hub = NULL;
    for (unsigned i = 0; !hub && i < rows->len; i++)
        hub = project_of(rows->pdata[i]) ? project_of(rows->pdata[i])->hub : NULL;
    if (!hub) {
        hub = g_rc_box_new0(struct hub);
        hub->services = services;
        hub->http = http_create(services->base, services->pool);
        hub->projects = g_ptr_array_new();
        hub->timer = timer_new(services->base, tick, hub);
        hub->warned = g_hash_table_new(NULL, NULL);
        host_describe(&hub->host);
        queue_observe(services->queue, on_task, hub);
        devices_observe(services->devices, on_devices, hub);
    }
    g_ptr_array_add(hub->projects, project);
    hub_wake(hub);
    return hub;
}

void hub_leave(struct hub *hub, struct boinc_project *project)
{
    g_ptr_array_remove(hub->projects, project);
    if (hub->projects->len > 0) {
        hub_wake(hub);
        return;
    }
    queue_unobserve(hub->services->queue, on_task, hub);
    devices_unobserve(hub->services->devices, on_devices, hub);
    timer_destroy(hub->timer);
    http_destroy(hub->http);
    g_ptr_array_unref(hub->projects);
    g_hash_table_unref(hub->warned);
    hub->closed = true;
    g_rc_box_release(hub);
}

double hub_disk_room(const struct hub *hub, double available)
{
    const struct settings *settings = hub->services->settings;
    return fmin(settings_real(settings, "disk_limit_gb", NULL) * GIB - hub->file_bytes,
                available - settings_real(settings, "disk_min_free_gb", NULL) * GIB);
}
