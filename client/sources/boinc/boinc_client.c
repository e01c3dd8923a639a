#include "client/sources/boinc/boinc_client.h"

#include <math.h>

#include "client/base/pool.h"
#include "client/base/timer.h"
#include "client/boinc/content.h"
#include "client/devices/devices.h"
#include "client/settings/settings.h"
#include "client/sources/boinc/outcome.h"
#include "client/sources/boinc/project.h"
#include "client/sources/boinc/steer.h"
#include "client/sources/boinc/transfer.h"
#include "common/clock.h"
#include "common/log.h"

static const double GIB = 1 << 30, DISK_FRESH_S = 5;

struct measurement {
    struct boinc_client *client;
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
    struct boinc_client *client = measurement->client;
    client->host.disk_total = measurement->total;
    client->host.disk_free = measurement->available;
    client->measured_at = clock_now();
    client->measuring = false;
    boinc_client_wake(client);
}

static void warn_of_nonsense(struct boinc_client *client)
{
    const GPtrArray *devices = devices_all(client->services->devices);
    for (unsigned i = 0; i < devices->len; i++) {
        struct device *device = devices->pdata[i];
        if (!host_figures_are_sane(device) && g_hash_table_add(client->warned, device))
            log_warning(
                "%s: its driver claims %d units at %d MHz, which cannot be; projects are told %.0f GFLOPS",
                device->name, device->units, device->clock_mhz, boinc_device_flops(device) / 1e9);
    }
}

static void tick(void *data)
{
    struct boinc_client *client = data;
    if (!client->measuring &&
        (client->measured_at == 0 || clock_now() - client->measured_at > DISK_FRESH_S)) {
        struct measurement *measurement = g_new0(struct measurement, 1);
        measurement->client = client;
        measurement->path = g_strdup(client->services->state_dir);
        client->measuring = true;
        pool_run(client->services->pool, measure, measured, measurement);
    }
    if (client->measured_at == 0 || !devices_known(client->services->devices))
        return;
    warn_of_nonsense(client);
    client->stale = false;
    client->steered_at = clock_now();
    double wait_s = steer_projects(client);
    if (!client->stale)
        timer_set(client->timer, wait_s);
}

void boinc_client_wake(struct boinc_client *client)
{
    if (client->projects->len == 0)
        return;
    /* Steering visits every task, so a long queue is steered less often. */
    double pause_s = 0.02 + queue_count(client->services->queue, NULL, TASK_READY) / 5000.0;
    client->stale = true;
    timer_set(client->timer, fmax(client->steered_at + pause_s - clock_now(), 0));
}

static void limit_speeds(struct boinc_client *client)
{
    const struct settings *settings = client->services->settings;
    http_limit_speeds(client->http, 1024 * settings_real(settings, "download_kib_per_second", NULL),
                      1024 * settings_real(settings, "upload_kib_per_second", NULL));
}

/* A change of the settings comes this way too. */
static void on_devices(void *data)
{
    struct boinc_client *client = data;
    limit_speeds(client);
    for (unsigned i = 0; i < client->projects->len; i++) {
        const struct boinc_project *project = client->projects->pdata[i];
        lane_wake(project->downloads);
        lane_wake(project->uploads);
    }
    boinc_client_wake(client);
}

static void on_task(struct task *task, enum task_event event, void *data)
{
    struct boinc_project *project = project_of(task->project);
    struct boinc_task *boinc_task = project ? g_hash_table_lookup(project->tasks, task) : NULL;
    if (boinc_task && event == TASK_EVENT_ENDING)
        outcome_note(boinc_task);
    if (event == TASK_EVENT_ENDING || (boinc_task && event == TASK_EVENT_MOVED))
        boinc_client_wake(data);
}

void *boinc_client_start(struct services *services, GError **error G_GNUC_UNUSED)
{
    struct boinc_client *client = g_new0(struct boinc_client, 1);
    client->services = services;
    client->http = http_create(services->base, services->pool);
    client->projects = g_ptr_array_new();
    client->timer = timer_new(services->base, tick, client);
    client->warned = g_hash_table_new(NULL, NULL);
    limit_speeds(client);
    host_describe(&client->host);
    queue_observe(services->queue, on_task, client);
    devices_observe(services->devices, on_devices, client);
    services->boinc = client;
    return client;
}

void boinc_client_stop(void *module)
{
    struct boinc_client *client = module;
    client->services->boinc = NULL;
    queue_unobserve(client->services->queue, on_task, client);
    devices_unobserve(client->services->devices, on_devices, client);
    timer_destroy(client->timer);
    http_destroy(client->http);
    g_ptr_array_unref(client->projects);
    g_hash_table_unref(client->warned);
    g_free(client);
}

void boinc_client_add(struct boinc_client *client, struct boinc_project *project)
{
    if (client->projects->len == 0)
        client->measured_at = 0; /* the disk was not measured while there was no project */
    g_ptr_array_add(client->projects, project);
    boinc_client_wake(client);
}

void boinc_client_remove(struct boinc_client *client, struct boinc_project *project)
{
    g_ptr_array_remove(client->projects, project);
    timer_cancel(client->timer);
    boinc_client_wake(client);
}

double boinc_client_disk_room(const struct boinc_client *client, double available)
{
    const struct settings *settings = client->services->settings;
    double limit = settings_real(settings, "disk_limit_gb", NULL) * GIB;
    if (client->host.disk_total > 0)
        limit =
            fmin(limit, client->host.disk_total * settings_real(settings, "disk_limit_percent", NULL) / 100);
    return fmin(limit - client->file_bytes,
                available - settings_real(settings, "disk_min_free_gb", NULL) * GIB);
}
