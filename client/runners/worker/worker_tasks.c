/* The tasks that a worker has, and the messages about them. */
#include "client/runners/worker/worker_parts.h"

#include "client/base/channel.h"
#include "client/base/timer.h"
#include "client/base/values.h"
#include "client/devices/devices.h"
#include "client/devices/health.h"
#include "client/scheduler/dispatch.h"
#include "common/clock.h"
#include "common/log.h"

static void free_entry(void *data)
{
    struct worker_entry *entry = data;
    json_decref(entry->run);
    g_free(entry);
}

GPtrArray *worker_tasks_new(void)
{
    return g_ptr_array_new_with_free_func(free_entry);
}

struct worker_entry *worker_tasks_find(const struct worker *worker, int64_t id)
{
    for (unsigned i = 0; i < worker->tasks->len; i++) {
        struct worker_entry *entry = worker->tasks->pdata[i];
        if (entry->task->id == id)
            return entry;
    }
    return NULL;
}

bool worker_tasks_are_planning(const struct worker *worker)
{
    for (unsigned i = 0; i < worker->tasks->len; i++)
        if (!((const struct worker_entry *)worker->tasks->pdata[i])->prepared)
            return true;
    return false;
}

void worker_tasks_let_go(struct worker *worker, struct worker_entry *entry, enum stint_outcome outcome,
                         const char *error)
{
    struct task *task = entry->task;
    g_ptr_array_remove(worker->tasks, entry);
    worker->busy_at = clock_now();
    stint_end(worker->services, task, outcome, error);
}

static void send_run(struct worker *worker, struct worker_entry *entry)
{
    const struct task *task = entry->task;
    struct setting_scope scope = dispatch_scope(task, worker->device);
    g_autofree char *group = dispatch_group(task);
    worker_send_if_new(worker, &entry->run,
                       json_pack("{ss sI so sf ss}", "type", "run", "id", (json_int_t)task->id, "group",
                                 values_text(group), "weight",
                                 settings_real(worker->services->settings, "weight", &scope), "sync",
                                 settings_text(worker->services->settings, "sync", &scope)));
}

void worker_tasks_review(struct worker *worker)
{
    for (unsigned i = 0; i < worker->tasks->len; i++) {
        struct worker_entry *entry = worker->tasks->pdata[i];
        if (entry->task->phase == TASK_RUNNING)
            send_run(worker, entry);
    }
}

static void begin_if_admitted(struct worker *worker, struct worker_entry *entry)
{
    if (!entry->prepared || !entry->run || entry->begun)
        return;
    entry->begun = true;
    if (!timer_is_set(worker->stall_look))
        watchdog_note_headway(worker);
    stint_begin(worker->services, entry->task, worker->backend, worker->driver,
                values_get_text(entry->run, "sync", NULL));
}

static void on_progress(struct worker *worker, struct worker_entry *entry, const json_t *message)
{
    const json_t *figures = json_object_get(message, "times"),
                 *fraction = json_object_get(message, "fraction");
    struct times times = times_from_json(figures);
    double now_done = json_is_number(fraction) ? json_number_value(fraction) : entry->task->fraction;
    bool checkpointed = json_is_true(json_object_get(message, "checkpointed"));
    if (entry->begun && (now_done > entry->task->fraction || times.gpu_s > entry->gpu_s))
        watchdog_note_headway(worker);
    if (checkpointed)
        worker_faults_clear_suspects(worker);
    entry->gpu_s = times.gpu_s;
    stint_progress(worker->services, entry->task, now_done, figures ? &times : NULL, checkpointed);
}

static void on_prepared(struct worker *worker, struct worker_entry *entry, const json_t *message)
{
    entry->prepared = true;
    timer_set(worker->plan_limit, worker_setting(worker, "startup_seconds")); /* for the next in line */
    entry->task->work = values_get_real(message, "work");
    on_progress(worker, entry, message);
    begin_if_admitted(worker, entry);
}

/* Returns whether the task is too large for this device, and now waits for one that it may fit. */
static bool pass_to_larger(struct worker *worker, struct worker_entry *entry, double least_bytes)
{
    if (worker->device->memory_bytes <= 0 || least_bytes <= worker->device->memory_bytes)
        return false;
    const GPtrArray *devices = devices_all(worker->services->devices);
    for (unsigned i = 0; i < devices->len; i++) {
        const struct device *other = devices->pdata[i];
        if (other->memory_bytes >= least_bytes && !device_defect(other) && device_backend(other)) {
            log_info("%s: too large for %s, so it waits for a larger device", entry->task->name,
                     worker->device->name);
            entry->task->memory_bytes = MAX(entry->task->memory_bytes, least_bytes);
            worker_tasks_let_go(worker, entry, STINT_STOPPED, NULL);
            return true;
        }
    }
    return false;
}

static void on_ended(struct worker *worker, struct worker_entry *entry, const json_t *message)
{
    static const char *const outcomes[] = {[STINT_DONE] = "done",
                                           [STINT_STOPPED] = "stopped",
                                           [STINT_FAILED] = "failed",
                                           [STINT_NO_MEMORY] = "no_memory",
                                           [STINT_NO_STORAGE] = "no_storage"};
    const char *outcome = values_get_text(message, "outcome", "");
    const char *error = values_get_text(message, "error", outcome);
    on_progress(worker, entry, message);
    if (pass_to_larger(worker, entry, values_get_real(message, "least_bytes")))
        return;
    entry->task->exit_code = (int)json_integer_value(json_object_get(message, "exit_code"));
    if (g_str_equal(outcome, outcomes[STINT_DONE])) {
        worker->served = true;
        worker_faults_clear_suspects(worker);
        watchdog_note_headway(worker);
        health_note_result(worker->device->health);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(outcomes); i++) {
        if (g_str_equal(outcome, outcomes[i])) {
            worker_tasks_let_go(worker, entry, (enum stint_outcome)i, error);
            return;
        }
    }
    worker_faults_on_unsupported(worker, entry, error);
}

void worker_tasks_on_message(struct worker *worker, const char *type, const json_t *message)
{
    struct worker_entry *entry =
        worker_tasks_find(worker, json_integer_value(json_object_get(message, "id")));
    if (!entry)
        return;
    if (g_str_equal(type, "prepared"))
        on_prepared(worker, entry, message);
    else if (g_str_equal(type, "progress"))
        on_progress(worker, entry, message);
    else if (g_str_equal(type, "searched"))
        stint_free_place(worker->services, entry->task);
    else if (g_str_equal(type, "ended"))
        on_ended(worker, entry, message);
}

void worker_prepare(struct worker *worker, struct task *task)
{
    if (!worker_tasks_are_planning(worker))
        timer_set(worker->plan_limit, worker_setting(worker, "startup_seconds"));
    struct worker_entry *entry = g_new0(struct worker_entry, 1);
    entry->task = task;
    g_ptr_array_add(worker->tasks, entry);
    g_autofree char *checkpoint = task_checkpoint_path(task, worker->services->state_dir);
    json_auto_t *own = g_str_equal(task->project->url, PROJECT_LOCAL) ? task_source_data(task) : NULL;
    channel_send(worker->channel,
                 json_pack("{ss sI so so so sO* sO*}", "type", "prepare", "id", (json_int_t)task->id, "dir",
                           values_text(task->dir), "args", values_from_strv(task->args), "checkpoint",
                           values_text(checkpoint), "author",
                           json_object_get(task->project->source_data, "author"), "stamps",
                           json_object_get(own, "stamps")));
}

void worker_run(struct worker *worker, struct task *task)
{
    if (!worker_tasks_find(worker, task->id))
        worker_prepare(worker, task);
    struct worker_entry *entry = worker_tasks_find(worker, task->id);
    send_run(worker, entry);
    begin_if_admitted(worker, entry);
}

void worker_stop(struct worker *worker, struct task *task)
{
    channel_send(worker->channel, json_pack("{ss sI}", "type", "stop", "id", (json_int_t)task->id));
    /* One that is still being read or planned may take longer, and holds up nobody. */
    struct worker_entry *entry = worker_tasks_find(worker, task->id);
    if (entry->begun)
        entry->stop_by = clock_now() + RUNNER_STOP_TIMEOUT_S;
    timer_set(worker->stop_limit, 0);
}
