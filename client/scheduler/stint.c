#include "client/scheduler/stint.h"

#include "client/base/values.h"
#include "client/devices/device.h"
#include "client/scheduler/dispatch.h"
#include "client/scheduler/shortage.h"
#include "client/scheduler/usage.h"
#include "common/clock.h"
#include "common/log.h"

#define CRASH_LIMIT 5
#define NEIGHBOUR_LIMIT 64
#define MEMORY_RETRY_S 30.0

static GPtrArray *tasks_sharing(const struct services *services, const struct device *device)
{
    const GPtrArray *placed = dispatch_tasks(services->dispatch);
    GPtrArray *sharing = g_ptr_array_new();
    for (unsigned i = 0; i < placed->len; i++) {
        struct task *task = placed->pdata[i];
        if (task->device == device && task->shared_at > 0)
            g_ptr_array_add(sharing, task);
    }
    return sharing;
}

/* Brings the accounts up to now. It must precede any change in who uses the device. */
static void count_sharing(const struct services *services, const struct device *device)
{
    g_autoptr(GPtrArray) sharing = tasks_sharing(services, device);
    double now = clock_now();
    for (unsigned i = 0; i < sharing->len; i++) {
        struct task *task = sharing->pdata[i];
        task->sharer_seconds += sharing->len * (now - task->shared_at);
        task->shared_span_s += now - task->shared_at;
        task->shared_at = now;
    }
}

void stint_note_neighbour(struct task *task, const char *app, const char *app_version)
{
    json_auto_t *entry =
        json_pack("{soso}", "app", values_text(app), "app_version", values_text(app_version));
    if (!task->shared_with)
        task->shared_with = json_array();
    for (size_t i = 0; i < json_array_size(task->shared_with); i++)
        if (json_equal(json_array_get(task->shared_with, i), entry))
            return;
    if (json_array_size(task->shared_with) < NEIGHBOUR_LIMIT)
        json_array_append(task->shared_with, entry);
}

void stint_begin(struct services *services, struct task *task, const char *backend, const char *driver,
                 const char *sync)
{
    count_sharing(services, task->device);
    g_autoptr(GPtrArray) others = tasks_sharing(services, task->device);
    for (unsigned i = 0; i < others->len; i++) {
        struct task *other = others->pdata[i];
        stint_note_neighbour(task, other->app, other->app_version);
        stint_note_neighbour(other, task->app, task->app_version);
    }
    usage_enter(services->usage, task, task->device->id);
    task->shared_at = task->safe_at = clock_now();
    task->first_fraction = task->fraction;
    if (!task->started)
        task->started = clock_wall();
    values_replace(&task->device_id, task->device->id);
    values_replace(&task->device_name, task->device->name);
    values_replace(&task->backend, backend);
    values_replace(&task->driver, driver);
    values_replace(&task->sync, sync);
    log_debug("%s: running on %s from %.0f %%", task->name, task->device->name, 100 * task->fraction);
    queue_save(services->queue, task);
    queue_announce(services->queue, task, TASK_EVENT_PROGRESS);
}

void stint_progress(struct services *services, struct task *task, double fraction, const struct times *times,
                    bool checkpointed)
{
    double fraction_before = task->fraction;
    struct times before = task->times;
    task->fraction = CLAMP(fraction, 0, 1);
    /* A stint that never ran has measured nothing, and must not make the sum unknown. */
    if (times && times->elapsed_s > 0) {
        double energy_j = task->times.energy_j; /* from the card's sensors, not from the runner */
        task->times = task->earlier;
        times_add(&task->times, times);
        task->times.energy_j = energy_j;
    }
    dispatch_note_progress(services->dispatch, task, task->fraction - fraction_before, &before, checkpointed);
    if (checkpointed && task->fraction > task->first_fraction) {
        if (task->alone)
            dispatch_wake(services->dispatch);
        task->alone = false;
        task->crashes = 0;
    }
    count_sharing(services, task->device);
    if (checkpointed || (task->shared_at > 0 && clock_now() - task->saved_at >= STINT_SAVE_INTERVAL_S))
        queue_save(services->queue, task);
    queue_announce(services->queue, task, TASK_EVENT_PROGRESS);
}

static void stop_sharing(const struct services *services, struct task *task)
{
    count_sharing(services, task->device);
    usage_leave(services->usage, task);
    task->shared_at = 0;
}

void stint_free_place(struct services *services, struct task *task)
{
    stop_sharing(services, task);
    queue_move(services->queue, task, TASK_FINISHING);
    queue_save(services->queue, task);
}

/* The task has no outcome of its own. */
static void put_back(struct services *services, struct task *task, const char *error)
{
    if (task->abort_reason) {
        queue_end(services->queue, task, TASK_ABORTED, task->abort_reason);
    } else if (task->crashes >= CRASH_LIMIT) {
        g_autofree char *why =
            g_strdup_printf("%s, %d times%s", error, task->crashes, task->alone ? " while it ran alone" : "");
        task->exit_code = 1;
        queue_end(services->queue, task, TASK_FAILED, why);
    } else {
        queue_move(services->queue, task, TASK_READY);
    }
}

void stint_end(struct services *services, struct task *task, enum stint_outcome outcome, const char *error)
{
    struct device *device = task->device;
    struct shortage *shortage = dispatch_shortage(services->dispatch);
    stop_sharing(services, task);
    dispatch_release(services->dispatch, task);
    switch (outcome) {
    case STINT_DONE:
        task->fraction = 1;
        shortage_note_success(shortage, task);
        queue_end(services->queue, task, TASK_DONE, NULL);
        return;
    case STINT_FAILED:
        queue_end(services->queue, task, TASK_FAILED, error);
        return;
    case STINT_NO_MEMORY:
        /* Beside others it can try again as soon as one has left. */
        if (dispatch_limit_room(services->dispatch, device, MEMORY_RETRY_S) == 0)
            shortage_of_memory(shortage, task, DISPATCH_REST_S, error);
        break;
    case STINT_NO_STORAGE:
        shortage_of_storage(shortage, task, task->times.elapsed_s - task->earlier.elapsed_s, error);
        break;
    case STINT_CRASHED:
    case STINT_CRASHED_MANY:
        task->crashes += outcome == STINT_CRASHED;
        task_suspect(task);
        break;
    case STINT_STOPPED:
        break;
    }
    put_back(services, task, error);
}
