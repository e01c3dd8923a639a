#include "client/runners/worker/workers.h"

#include "client/devices/devices.h"
#include "client/runners/worker/worker.h"
#include "client/scheduler/dispatch.h"
#include "client/settings/rules.h"

struct workers {
    struct services *services;
    GHashTable *by_device;
    unsigned starts;
};

static void *open_workers(struct services *services)
{
    struct workers *workers = g_new(struct workers, 1);
    *workers = (struct workers){services,
                                g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)worker_destroy), 0};
    return workers;
}

static void close_workers(void *state)
{
    struct workers *workers = state;
    g_hash_table_unref(workers->by_device);
    g_free(workers);
}

static struct worker *worker_of(void *state, const struct device *device)
{
    return g_hash_table_lookup(((struct workers *)state)->by_device, device);
}

static void review(void *state)
{
    struct workers *workers = state;
    const GPtrArray *devices = devices_all(workers->services->devices);
    for (unsigned i = 0; i < devices->len; i++) {
        struct device *device = devices->pdata[i];
        if (!worker_of(workers, device) && !device_worker_obstacle(device))
            g_hash_table_insert(workers->by_device, device,
                                worker_create(workers->services, device, &workers->starts));
        if (worker_of(workers, device))
            worker_review(worker_of(workers, device));
    }
}

static bool could_run_on(const struct workers *workers, const struct task *task, const struct device *device)
{
    struct setting_scope scope = dispatch_scope(task, device);
    return task->phase == TASK_READY && !task->suspended && !task->project->suspended &&
           !rules_exclusion(workers->services->settings, &scope);
}

static const char *objection(void *state, const struct task *task, const struct device *device)
{
    struct worker *worker = worker_of(state, device);
    if (!worker || !device_backend(device))
        return device_worker_obstacle(device) ? device_worker_obstacle(device) : "its worker is starting";
    if (could_run_on(state, task, device))
        worker_want(worker);
    return worker_objection(worker);
}

static void prepare(void *state, struct task *task)
{
    worker_prepare(worker_of(state, task->device), task);
}

static void run(void *state, struct task *task)
{
    worker_run(worker_of(state, task->device), task);
}

static void stop(void *state, struct task *task)
{
    worker_stop(worker_of(state, task->device), task);
}

static void shut_down(void *state)
{
    g_autoptr(GList) all = g_hash_table_get_values(((struct workers *)state)->by_device);
    for (const GList *at = all; at; at = at->next)
        worker_quit(at->data);
}

static bool has_children(void *state)
{
    g_autoptr(GList) all = g_hash_table_get_values(((struct workers *)state)->by_device);
    for (const GList *at = all; at; at = at->next)
        if (worker_has_process(at->data))
            return true;
    return false;
}

const struct runner workers_runner = {
    .name = TASK_RUNNER_WORKER,
    .open = open_workers,
    .close = close_workers,
    .review = review,
    .objection = objection,
    .prepare = prepare,
    .run = run,
    .stop = stop,
    .shut_down = shut_down,
    .has_children = has_children,
};
