#include "client/runners/worker.h"

#include "client/core/child.h"
#include "client/core/search_program.h"
#include "client/core/timer.h"
#include "client/core/values.h"
#include "client/devices/devices.h"
#include "client/runners/channel.h"
#include "client/scheduler/dispatch.h"
#include "client/scheduler/stint.h"
#include "common/clock.h"
#include "common/log.h"

#define START_LIMIT 3
#define RESTART_DELAY_S 0.2
#define MEMORY_RETRY_S 15
#define MEMORY_HOLDER "memory"
/* Under a full queue, how long a card stays on a lesser back end for the sake of one task. */
#define DETOUR_S 600

enum worker_state { WORKER_ABSENT, WORKER_STARTING, WORKER_READY, WORKER_QUITTING };

/* A task that the process has. */
struct guest {
    struct task *task;
    bool prepared, begun;
    json_t *run;    /* the latest `run` message, or NULL */
    double stop_by; /* clock_now(), or 0 */
};

struct worker {
    struct services *services;
    struct device *device;
    unsigned number;

    enum worker_state state;
    struct channel *channel;
    char *backend, *driver;
    json_t *configuration; /* the latest `configure` message */
    GPtrArray *guests;
    struct timer *limit; /* for the start, the exit, or the pause between two processes */
    struct timer *stop_limit, *plan_limit, *memory_retry;
    int failed_starts;

    /* A back end that was refused only because it cannot run this task. */
    char *detour_from;
    int64_t detour_task;
    double detour_until;
};

static void free_guest(void *data)
{
    struct guest *guest = data;
    json_decref(guest->run);
    g_free(guest);
}

static struct guest *find_guest(const struct worker *worker, int64_t id)
{
    for (unsigned i = 0; i < worker->guests->len; i++) {
        struct guest *guest = worker->guests->pdata[i];
        if (guest->task->id == id)
            return guest;
    }
    return NULL;
}

static void let_go(struct worker *worker, struct guest *guest, enum stint_outcome outcome, const char *error)
{
    struct task *task = guest->task;
    g_ptr_array_remove(worker->guests, guest);
    stint_end(worker->services, task, outcome, error);
}

/* Takes the message, and sends it unless it is the same as the last of its kind. */
static void send_if_new(struct worker *worker, json_t **last, json_t *message)
{
    if (!json_equal(*last, message))
        channel_send(worker->channel, json_incref(message));
    json_decref(*last);
    *last = message;
}

static void send_configuration(struct worker *worker)
{
    struct setting_scope scope = device_scope(worker->device);
    send_if_new(worker, &worker->configuration,
                json_pack("{ss sf sf}", "type", "configure", "checkpoint_s",
                          settings_real(worker->services->settings, "checkpoint_seconds", &scope), "duty",
                          settings_real(worker->services->settings, "duty_limit", &scope) / 100));
}

static void send_run(struct worker *worker, struct guest *guest)
{
    const struct task *task = guest->task;
    struct setting_scope scope = dispatch_scope(task, worker->device);
    g_autofree char *group = dispatch_group(task);
    send_if_new(worker, &guest->run,
                json_pack("{ss sI so sf ss}", "type", "run", "id", (json_int_t)task->id, "group",
                          values_text(group), "weight",
                          settings_real(worker->services->settings, "weight", &scope), "sync",
                          settings_text(worker->services->settings, "sync", &scope)));
}

static void begin_if_admitted(struct worker *worker, struct guest *guest)
{
    if (!guest->prepared || !guest->run || guest->begun)
        return;
    guest->begun = true;
    stint_begin(worker->services, guest->task, worker->backend, worker->driver,
                values_get_text(guest->run, "sync", NULL));
}

void worker_quit(struct worker *worker)
{
    if (worker->state == WORKER_ABSENT || worker->state == WORKER_QUITTING)
        return;
    if (worker->state == WORKER_STARTING)
        channel_kill(worker->channel); /* it has nothing to save */
    else
        channel_send(worker->channel, json_pack("{ss}", "type", "quit"));
    worker->state = WORKER_QUITTING;
    timer_set(worker->limit, RUNNER_STOP_PATIENCE_S);
}

static void give_up_backend(struct worker *worker, const char *reason)
{
    worker->failed_starts = 0;
    worker_quit(worker);
    devices_refuse(worker->services->devices, worker->device, worker->backend, reason);
}

static double startup_patience(const struct worker *worker)
{
    struct setting_scope scope = device_scope(worker->device);
    return settings_real(worker->services->settings, "startup_seconds", &scope);
}

static void give_up_waiting(struct worker *worker, const char *what)
{
    g_autofree char *reason =
        g_strdup_printf("%s within %g s (startup_seconds)", what, startup_patience(worker));
    give_up_backend(worker, reason);
}

static bool is_planning(const struct worker *worker)
{
    for (unsigned i = 0; i < worker->guests->len; i++)
        if (!((const struct guest *)worker->guests->pdata[i])->prepared)
            return true;
    return false;
}

/* An FFT library's planning has been known never to return. */
static void on_plan_limit(void *data)
{
    struct worker *worker = data;
    if (worker->state == WORKER_READY && is_planning(worker))
        give_up_waiting(worker, "no task was read and planned");
}

static void on_ready(struct worker *worker, const json_t *message)
{
    if (worker->state != WORKER_STARTING)
        return;
    worker->state = WORKER_READY;
    worker->failed_starts = 0;
    worker->device->proven = true;
    values_replace(&worker->driver, values_get_text(message, "driver", worker->driver));
    timer_cancel(worker->limit);
    log_info("%s (%s) is ready, on %s, in process %d", worker->device->name, worker->device->id,
             worker->backend, channel_pid(worker->channel));
    dispatch_wake(worker->services->dispatch);
}

/* A full card is no fault of the back end, so the same one is tried again later. */
static void on_no_memory(struct worker *worker, const char *reason)
{
    worker_quit(worker);
    devices_hold(worker->services->devices, worker->device, MEMORY_HOLDER, reason);
    timer_set(worker->memory_retry, MEMORY_RETRY_S);
}

static void on_memory_retry(void *data)
{
    struct worker *worker = data;
    devices_hold(worker->services->devices, worker->device, MEMORY_HOLDER, NULL);
}

static void on_progress(struct worker *worker, struct guest *guest, const json_t *message)
{
    const json_t *figures = json_object_get(message, "times"),
                 *fraction = json_object_get(message, "fraction");
    struct times times = times_from_json(figures);
    stint_progress(worker->services, guest->task,
                   json_is_number(fraction) ? json_number_value(fraction) : guest->task->fraction,
                   figures ? &times : NULL, json_is_true(json_object_get(message, "checkpointed")));
}

static void on_prepared(struct worker *worker, struct guest *guest, const json_t *message)
{
    guest->prepared = true;
    timer_set(worker->plan_limit, startup_patience(worker)); /* for the next in line */
    guest->task->work = values_get_real(message, "work");
    on_progress(worker, guest, message);
    begin_if_admitted(worker, guest);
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

static void on_unsupported(struct worker *worker, struct guest *guest, const char *error)
{
    if (!has_other_backend(worker)) {
        guest->task->exit_code = MAX(guest->task->exit_code, 1);
        let_go(worker, guest, STINT_FAILED, error);
        return;
    }
    g_autofree char *reason = g_strdup_printf("it cannot run %s: %s", guest->task->name, error);
    values_replace(&worker->detour_from, worker->backend);
    worker->detour_task = guest->task->id;
    worker->detour_until = clock_now() + DETOUR_S;
    guest->task->exit_code = 0;
    let_go(worker, guest, STINT_STOPPED, NULL);
    give_up_backend(worker, reason);
}

/* Returns whether the task is too large for this device, and now waits for one that it may fit. */
static bool pass_to_larger(struct worker *worker, struct guest *guest, double least_bytes)
{
    if (worker->device->memory_bytes <= 0 || least_bytes <= worker->device->memory_bytes)
        return false;
    const GPtrArray *devices = devices_all(worker->services->devices);
    for (unsigned i = 0; i < devices->len; i++) {
        const struct device *other = devices->pdata[i];
        if (other->memory_bytes >= least_bytes && !device_defect(other)) {
            log_info("%s: too large for %s, so it waits for a larger device", guest->task->name,
                     worker->device->name);
            guest->task->memory_bytes = MAX(guest->task->memory_bytes, least_bytes);
            let_go(worker, guest, STINT_STOPPED, NULL);
            return true;
        }
    }
    return false;
}

static void on_ended(struct worker *worker, struct guest *guest, const json_t *message)
{
    static const char *const outcomes[] = {[STINT_DONE] = "done",
                                           [STINT_STOPPED] = "stopped",
                                           [STINT_FAILED] = "failed",
                                           [STINT_NO_MEMORY] = "no_memory",
                                           [STINT_NO_STORAGE] = "no_storage"};
    const char *outcome = values_get_text(message, "outcome", "");
    const char *error = values_get_text(message, "error", outcome);
    on_progress(worker, guest, message);
    if (pass_to_larger(worker, guest, values_get_real(message, "least_bytes")))
        return;
    guest->task->exit_code = (int)json_integer_value(json_object_get(message, "exit_code"));
    for (size_t i = 0; i < G_N_ELEMENTS(outcomes); i++) {
        if (g_str_equal(outcome, outcomes[i])) {
            let_go(worker, guest, (enum stint_outcome)i, error);
            return;
        }
    }
    on_unsupported(worker, guest, error);
}

static void on_message(const json_t *message, void *data)
{
    struct worker *worker = data;
    const char *type = values_get_text(message, "type", "");
    struct guest *guest = find_guest(worker, json_integer_value(json_object_get(message, "id")));
    if (g_str_equal(type, "ready"))
        on_ready(worker, message);
    else if (g_str_equal(type, "refused") && json_is_true(json_object_get(message, "no_memory")))
        on_no_memory(worker, values_get_text(message, "reason", type));
    else if (g_str_equal(type, "refused") || g_str_equal(type, "failed"))
        give_up_backend(worker, values_get_text(message, "reason", type));
    else if (guest && g_str_equal(type, "prepared"))
        on_prepared(worker, guest, message);
    else if (guest && g_str_equal(type, "progress"))
        on_progress(worker, guest, message);
    else if (guest && g_str_equal(type, "searched"))
        stint_free_place(worker->services, guest->task);
    else if (guest && g_str_equal(type, "ended"))
        on_ended(worker, guest, message);
}

static void on_exited(int status, void *data)
{
    struct worker *worker = data;
    enum worker_state was = worker->state;
    worker->state = WORKER_ABSENT;
    worker->device->proven = false;
    g_clear_pointer(&worker->channel, channel_destroy);
    g_clear_pointer(&worker->configuration, json_decref);
    timer_set(worker->limit, RESTART_DELAY_S);

    g_autofree char *how = child_describe_status(status);
    g_autofree char *error = g_strdup_printf("the worker ended with %s", how);
    enum stint_outcome outcome = STINT_STOPPED;
    if (was != WORKER_QUITTING) {
        log_warning("%s: %s", worker->device->name, error);
        outcome = worker->guests->len == 1 ? STINT_CRASHED : STINT_CRASHED_MANY;
    }
    while (worker->guests->len)
        let_go(worker, worker->guests->pdata[0], outcome, error);
    if (was == WORKER_STARTING && ++worker->failed_starts >= START_LIMIT)
        give_up_backend(worker, error);
    dispatch_wake(worker->services->dispatch);
}

static char **command_line(const struct worker *worker)
{
    const struct services *services = worker->services;
    struct setting_scope scope = device_scope(worker->device);
    g_autoptr(GStrvBuilder) words = search_program_command(services, "--worker");
    g_strv_builder_add_many(words, "--backend", worker->backend, "--device-id", worker->device->id, "--fft",
                            settings_text(services->settings, "fft", &scope), NULL);
    if (services->trace_path) {
        g_autofree char *trace = worker->number
                                     ? g_strdup_printf("%s.%u", services->trace_path, worker->number)
                                     : g_strdup(services->trace_path);
        g_strv_builder_add_many(words, "--trace", trace, NULL);
    }
    return g_strv_builder_end(words);
}

static void start(struct worker *worker, const struct device_backend *backend)
{
    static const struct channel_listener listener = {on_message, on_exited};
    values_replace(&worker->backend, backend->name);
    values_replace(&worker->driver, backend->driver);
    g_auto(GStrv) argv = command_line(worker);
    g_autoptr(GError) error = NULL;
    worker->channel = channel_open(worker->services->base, argv, &listener, worker, &error);
    if (!worker->channel) {
        give_up_backend(worker, error->message);
        return;
    }
    worker->state = WORKER_STARTING;
    timer_set(worker->limit, startup_patience(worker));
}

static void on_limit(void *data)
{
    struct worker *worker = data;
    if (worker->state == WORKER_STARTING) {
        give_up_waiting(worker, "the worker was not ready");
    } else if (worker->state == WORKER_QUITTING) {
        log_warning("%s: the worker did not stop in time, so it is killed", worker->device->name);
        channel_kill(worker->channel);
    }
    dispatch_wake(worker->services->dispatch);
}

static void on_stop_limit(void *data)
{
    struct worker *worker = data;
    double soonest = G_MAXDOUBLE;
    for (unsigned i = 0; i < worker->guests->len; i++) {
        const struct guest *guest = worker->guests->pdata[i];
        if (guest->stop_by > 0 && guest->task->phase == TASK_STOPPING)
            soonest = MIN(soonest, guest->stop_by);
    }
    if (soonest > clock_now()) {
        if (soonest < G_MAXDOUBLE)
            timer_set(worker->stop_limit, soonest - clock_now());
    } else if (worker->state == WORKER_READY) {
        worker->state = WORKER_QUITTING;
        on_limit(worker);
    }
}

static void end_detour_if_due(struct worker *worker)
{
    struct queue *queue = worker->services->queue;
    const struct task *task = queue_find(queue, worker->detour_task);
    bool idle = !worker->guests->len && !queue_count(queue, NULL, TASK_READY);
    if (!worker->detour_from || (task && !task->outcome) || (!idle && clock_now() < worker->detour_until))
        return;
    devices_forgive(worker->services->devices, worker->device, worker->detour_from);
    g_clear_pointer(&worker->detour_from, g_free);
}

void worker_review(struct worker *worker)
{
    end_detour_if_due(worker);
    /* A card that is held gets its memory back. */
    const struct device_backend *wanted =
        device_obstacle(worker->device) ? NULL : device_backend(worker->device);
    if (worker->state == WORKER_ABSENT) {
        if (wanted && !timer_is_set(worker->limit))
            start(worker, wanted);
    } else if (!wanted || !g_str_equal(wanted->name, worker->backend)) {
        worker_quit(worker);
    } else if (worker->state == WORKER_READY) {
        send_configuration(worker);
        for (unsigned i = 0; i < worker->guests->len; i++) {
            struct guest *guest = worker->guests->pdata[i];
            if (guest->task->phase == TASK_RUNNING)
                send_run(worker, guest);
        }
    }
}

void worker_prepare(struct worker *worker, struct task *task)
{
    if (!is_planning(worker))
        timer_set(worker->plan_limit, startup_patience(worker));
    struct guest *guest = g_new0(struct guest, 1);
    guest->task = task;
    g_ptr_array_add(worker->guests, guest);
    g_autofree char *checkpoint = task_checkpoint_path(task, worker->services->state_dir);
    channel_send(worker->channel,
                 json_pack("{ss sI so so so sO*}", "type", "prepare", "id", (json_int_t)task->id, "dir",
                           values_text(task->dir), "args", values_from_strv(task->args), "checkpoint",
                           values_text(checkpoint), "author",
                           json_object_get(task->project->source_data, "author")));
}

void worker_run(struct worker *worker, struct task *task)
{
    if (!find_guest(worker, task->id))
        worker_prepare(worker, task);
    struct guest *guest = find_guest(worker, task->id);
    send_run(worker, guest);
    begin_if_admitted(worker, guest);
}

void worker_stop(struct worker *worker, struct task *task)
{
    channel_send(worker->channel, json_pack("{ss sI}", "type", "stop", "id", (json_int_t)task->id));
    /* One that is still being read or planned may take longer, and holds up nobody. */
    struct guest *guest = find_guest(worker, task->id);
    if (guest->begun)
        guest->stop_by = clock_now() + RUNNER_STOP_PATIENCE_S;
    timer_set(worker->stop_limit, 0);
}

bool worker_is_ready(const struct worker *worker)
{
    return worker->state == WORKER_READY;
}

bool worker_has_process(const struct worker *worker)
{
    return worker->state != WORKER_ABSENT;
}

struct worker *worker_create(struct services *services, struct device *device, unsigned number)
{
    struct worker *worker = g_new(struct worker, 1);
    *worker = (struct worker){.services = services,
                              .device = device,
                              .number = number,
                              .guests = g_ptr_array_new_with_free_func(free_guest),
                              .limit = timer_new(services->base, on_limit, worker),
                              .plan_limit = timer_new(services->base, on_plan_limit, worker),
                              .memory_retry = timer_new(services->base, on_memory_retry, worker),
                              .stop_limit = timer_new(services->base, on_stop_limit, worker)};
    return worker;
}

void worker_destroy(struct worker *worker)
{
    g_clear_pointer(&worker->channel, channel_destroy);
    timer_destroy(worker->limit);
    timer_destroy(worker->stop_limit);
    timer_destroy(worker->plan_limit);
    timer_destroy(worker->memory_retry);
    g_ptr_array_unref(worker->guests);
    json_decref(worker->configuration);
    g_free(worker->backend);
    g_free(worker->driver);
    g_free(worker->detour_from);
    g_free(worker);
}
