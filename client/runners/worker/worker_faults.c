/* What follows when a worker fails or dies: whether a task, the back end or the card is to blame. */
#include "client/runners/worker/worker_parts.h"

#include "client/base/values.h"
#include "client/core/queue.h"
#include "client/devices/devices.h"
#include "client/devices/health.h"
#include "common/clock.h"
#include "common/log.h"

/* A task that crashed a worker lets another go first, which shows whether the card is to blame. */
#define SUSPECT_DELAY_S 1.0
/* Under a full queue, how long a card stays on a lesser back end for the sake of one task. */
#define DETOUR_S 600

void worker_faults_clear_suspects(struct worker *worker)
{
    g_array_set_size(worker->suspects, 0);
}

void worker_faults_give_up(struct worker *worker, const char *reason)
{
    worker->failed_starts = 0;
    worker_quit(worker);
    health_note_failure(worker->device->health, worker->backend, reason);
}

static bool has_slept(const struct worker *worker)
{
    return clock_slept() > worker->slept + RUNNER_SLEEP_S;
}

/* A task pays for a card's failure only if it was alone there, and the card has served others since its last.
 */
static void suspect_tasks(struct worker *worker)
{
    worker_faults_clear_suspects(worker);
    for (unsigned i = 0; i < worker->tasks->len; i++) {
        const struct worker_entry *entry = worker->tasks->pdata[i];
        if (!entry->begun)
            continue;
        entry->task->crashes += entry->task->alone && worker->served;
        entry->task->alone = true;
        g_array_append_val(worker->suspects, entry->task->id);
    }
    worker->served = false;
}

void worker_faults_on_failure(struct worker *worker, const char *reason)
{
    if (worker->state != WORKER_READY)
        return; /* the next process tests the card anyway */
    if (has_slept(worker)) {
        log_info("%s: %s; the machine has slept, so a new worker goes on", worker->device->name, reason);
        worker_quit(worker);
        return;
    }
    worker_faults_give_up(worker, reason);
    suspect_tasks(worker);
}

static bool is_suspect(const struct worker *worker, int64_t id)
{
    for (unsigned i = 0; i < worker->suspects->len; i++)
        if (g_array_index(worker->suspects, int64_t, i) == id)
            return true;
    return false;
}

/* Keeps as suspects those that were there in this crash too. If none was, no one task explains the crashes:
 * it returns false, and suspects the present tasks. */
static bool narrow_suspects(struct worker *worker)
{
    g_autoptr(GArray) present = g_array_new(FALSE, FALSE, sizeof(int64_t));
    g_autoptr(GArray) repeated = g_array_new(FALSE, FALSE, sizeof(int64_t));
    for (unsigned i = 0; i < worker->tasks->len; i++) {
        int64_t id = ((const struct worker_entry *)worker->tasks->pdata[i])->task->id;
        g_array_append_val(present, id);
        if (is_suspect(worker, id))
            g_array_append_val(repeated, id);
    }
    bool explained = repeated->len || !worker->suspects->len;
    g_array_unref(worker->suspects);
    worker->suspects = g_array_ref(repeated->len ? repeated : present);
    return explained;
}

enum stint_outcome worker_faults_judge_crash(struct worker *worker, const char *error)
{
    log_warning("%s: %s", worker->device->name, error);
    if (has_slept(worker) || !worker->tasks->len)
        return STINT_STOPPED;
    if (narrow_suspects(worker))
        return worker->tasks->len == 1 ? STINT_CRASHED : STINT_CRASHED_MANY;
    worker_faults_give_up(worker, error);
    /* So that a queue of nothing but bad tasks comes to an end, the first crash after the wait is its task's.
     */
    if (!device_backend(worker->device))
        worker_faults_clear_suspects(worker);
    return STINT_CRASHED_MANY;
}

/* Tasks that were there in earlier crashes wait too, but less long: if no other is ready, they are next. */
void worker_faults_defer_suspects(struct worker *worker)
{
    if (!worker->suspects->len)
        return;
    g_autoptr(GPtrArray) ready = queue_front(worker->services->queue, G_MAXUINT);
    for (unsigned i = 0; i < ready->len; i++) {
        struct task *task = ready->pdata[i];
        double until = clock_now() + SUSPECT_DELAY_S / (is_suspect(worker, task->id) ? 1 : 2);
        if (task->alone && task->not_before < until)
            queue_defer(worker->services->queue, task, until,
                        "a task that was there when a worker failed lets others go first");
    }
}

void worker_faults_review_suspects(struct worker *worker)
{
    for (unsigned i = 0; i < worker->tasks->len; i++) {
        const struct task *task = ((const struct worker_entry *)worker->tasks->pdata[i])->task;
        if (task->phase == TASK_RUNNING && !task->alone) {
            worker_faults_defer_suspects(worker);
            return;
        }
    }
}

static bool has_other_backend(const struct worker *worker)
{
    for (unsigned i = 0; i < worker->device->backends->len; i++) {
        const struct device_backend *backend = worker->device->backends->pdata[i];
        if (!backend->refusal && !g_str_equal(backend->name, worker->backend))
            return true;
    }
    return false;
}

void worker_faults_on_unsupported(struct worker *worker, struct worker_entry *entry, const char *error)
{
    if (!has_other_backend(worker)) {
        entry->task->exit_code = MAX(entry->task->exit_code, 1);
        worker_tasks_let_go(worker, entry, STINT_FAILED, error);
        return;
    }
    g_autofree char *reason = g_strdup_printf("it cannot run %s: %s", entry->task->name, error);
    values_replace(&worker->detour_from, worker->backend);
    worker->detour_task = entry->task->id;
    worker->detour_until = clock_now() + DETOUR_S;
    entry->task->exit_code = 0;
    worker_tasks_let_go(worker, entry, STINT_STOPPED, error);
    worker_quit(worker);
    devices_refuse(worker->services->devices, worker->device, worker->backend, reason);
}

void worker_faults_review_detour(struct worker *worker)
{
    struct queue *queue = worker->services->queue;
    const struct task *task = queue_find(queue, worker->detour_task);
    bool idle = !worker->tasks->len && !queue_count(queue, NULL, TASK_READY);
    if (!worker->detour_from || (task && !task->outcome) || (!idle && clock_now() < worker->detour_until))
        return;
    devices_forgive(worker->services->devices, worker->device, worker->detour_from);
    g_clear_pointer(&worker->detour_from, g_free);
}
