#include "client/runners/worker.h"

#include "client/core/child.h"
#include "client/core/search_program.h"
#include "client/core/timer.h"
#include "client/core/values.h"
#include "client/devices/devices.h"
#include "client/devices/health.h"
#include "client/runners/channel.h"
#include "client/scheduler/dispatch.h"
#include "client/scheduler/stint.h"
#include "common/clock.h"
#include "common/log.h"

#define START_LIMIT 3
#define RESTART_DELAY_S 0.2
#define MEMORY_RETRY_S 15
/* A stall takes several looks, so that a daemon that was itself held up does not see one. */
#define STALL_LOOKS 4
/* A task that crashed a worker lets another go first, which shows whether the card is to blame. */
#define SUSPECT_DELAY_S 1.0
/* Under a full queue, how long a card stays on a lesser back end for the sake of one task. */
#define DETOUR_S 600

enum worker_state { WORKER_ABSENT, WORKER_STARTING, WORKER_READY, WORKER_QUITTING };

/* A task that the process has. */
struct guest {
    struct task *task;
    bool prepared, begun;
    json_t *run;    /* the latest `run` message, or NULL */
    double gpu_s;   /* as last reported */
    double stop_by; /* clock_now(), or 0 */
};

struct worker {
    struct services *services;
    struct device *device;
    unsigned number;

    enum worker_state state;
    struct channel *channel;
    char *backend, *driver, *listed_driver;
    json_t *configuration; /* the latest `configure` message */
    GPtrArray *guests;
    struct timer *limit; /* for the start, the exit, or the pause between two processes */
    struct timer *stop_limit, *plan_limit, *memory_retry;
    struct timer *stall_look, *idle_limit;
    int failed_starts, stalled_looks;
    double stall_s;  /* the setting that `stall_look` goes by */
    double slept;    /* clock_slept() when the process started */
    double busy_at;  /* clock_now() when it last had something to do */
    bool wanted;     /* in the last round */
    bool dormant;    /* it was let go for lack of work */
    bool served;     /* it has done a task since the card last failed */
    int64_t suspect; /* the task that was alone in the last crash, if none has made progress since; or 0 */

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
    worker->busy_at = clock_now();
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

static double setting(const struct worker *worker, const char *name)
{
    struct setting_scope scope = device_scope(worker->device);
    return settings_real(worker->services->settings, name, &scope);
}

static void note_headway(struct worker *worker)
{
    worker->stalled_looks = 0;
    worker->stall_s = setting(worker, "stall_seconds");
    timer_set(worker->stall_look, worker->stall_s / STALL_LOOKS);
}

static void begin_if_admitted(struct worker *worker, struct guest *guest)
{
    if (!guest->prepared || !guest->run || guest->begun)
        return;
    guest->begun = true;
    if (!timer_is_set(worker->stall_look))
        note_headway(worker);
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

static void give_up_backend(struct worker *worker, const char *reason, bool miscomputes)
{
    worker->failed_starts = 0;
    worker->suspect = 0;
    worker_quit(worker);
    health_note_failure(worker->device->health, worker->backend, reason, miscomputes);
}

static bool has_slept(const struct worker *worker)
{
    return clock_slept() > worker->slept + RUNNER_SLEEP_S;
}

/* A task pays for a card's failure only if it was alone there, and the card has served others since its last.
 */
static void suspect_guests(struct worker *worker)
{
    for (unsigned i = 0; i < worker->guests->len; i++) {
        const struct guest *guest = worker->guests->pdata[i];
        if (!guest->begun)
            continue;
        guest->task->crashes += guest->task->alone && worker->served;
        guest->task->alone = true;
        worker->suspect = guest->task->id;
    }
    worker->served = false;
}

static void on_device_failure(struct worker *worker, const char *reason)
{
    if (worker->state != WORKER_READY)
        return; /* the next process tests the card anyway */
    if (has_slept(worker)) {
        log_info("%s: %s; the machine has slept, so a new worker goes on", worker->device->name, reason);
        worker_quit(worker);
        return;
    }
    give_up_backend(worker, reason, false);
    suspect_guests(worker);
}

static void on_stall_look(void *data)
{
    struct worker *worker = data;
    bool running = false;
    for (unsigned i = 0; i < worker->guests->len; i++)
        running |= ((const struct guest *)worker->guests->pdata[i])->begun;
    if (!running)
        return;
    if (++worker->stalled_looks < STALL_LOOKS) {
        timer_set(worker->stall_look, worker->stall_s / STALL_LOOKS);
        return;
    }
    g_autofree char *reason =
        g_strdup_printf("no task made progress for %g s (stall_seconds)", worker->stall_s);
    on_device_failure(worker, reason);
}

static double startup_patience(const struct worker *worker)
{
    return setting(worker, "startup_seconds");
}

static void give_up_waiting(struct worker *worker, const char *what)
{
    g_autofree char *reason =
        g_strdup_printf("%s within %g s (startup_seconds)", what, startup_patience(worker));
    give_up_backend(worker, reason, false);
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
    worker->busy_at = clock_now();
    struct task *suspect = queue_find(worker->services->queue, worker->suspect);
    if (suspect && suspect->not_before < clock_now()) {
        suspect->not_before = clock_now() + SUSPECT_DELAY_S;
        suspect->deferral = "a task that was there when a worker failed lets others go first";
    }
    health_note_pass(worker->device->health, worker->backend);
    dispatch_wake(worker->services->dispatch);
}

/* A full card is no fault of the back end, so the same one is tried again later. */
static void on_no_memory(struct worker *worker, const char *reason)
{
    log_info("%s: the worker will be tried again in %d s: %s", worker->device->name, MEMORY_RETRY_S, reason);
    worker_quit(worker);
    timer_set(worker->memory_retry, MEMORY_RETRY_S);
    health_drop_doubt(worker->device->health);
}

static void review_soon(void *data)
{
    dispatch_wake(((struct worker *)data)->services->dispatch);
}

static void on_progress(struct worker *worker, struct guest *guest, const json_t *message)
{
    const json_t *figures = json_object_get(message, "times"),
                 *fraction = json_object_get(message, "fraction");
    struct times times = times_from_json(figures);
    double now_done = json_is_number(fraction) ? json_number_value(fraction) : guest->task->fraction;
    bool checkpointed = json_is_true(json_object_get(message, "checkpointed"));
    if (guest->begun && (now_done > guest->task->fraction || times.gpu_s > guest->gpu_s))
        note_headway(worker);
    if (checkpointed)
        worker->suspect = 0;
    guest->gpu_s = times.gpu_s;
    stint_progress(worker->services, guest->task, now_done, figures ? &times : NULL, checkpointed);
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
    let_go(worker, guest, STINT_STOPPED, error);
    worker_quit(worker);
    devices_refuse(worker->services->devices, worker->device, worker->backend, reason);
}

/* Returns whether the task is too large for this device, and now waits for one that it may fit. */
static bool pass_to_larger(struct worker *worker, struct guest *guest, double least_bytes)
{
    if (worker->device->memory_bytes <= 0 || least_bytes <= worker->device->memory_bytes)
        return false;
    const GPtrArray *devices = devices_all(worker->services->devices);
    for (unsigned i = 0; i < devices->len; i++) {
        const struct device *other = devices->pdata[i];
        if (other->memory_bytes >= least_bytes && !device_defect(other) && device_backend(other)) {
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
    if (g_str_equal(outcome, outcomes[STINT_DONE])) {
        worker->served = true;
        worker->suspect = 0;
        note_headway(worker);
        health_note_result(worker->device->health);
    }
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
    else if (g_str_equal(type, "refused"))
        give_up_backend(worker, values_get_text(message, "reason", type),
                        json_is_true(json_object_get(message, "miscomputes")));
    else if (g_str_equal(type, "failed"))
        on_device_failure(worker, values_get_text(message, "reason", type));
    else if (guest && g_str_equal(type, "prepared"))
        on_prepared(worker, guest, message);
    else if (guest && g_str_equal(type, "progress"))
        on_progress(worker, guest, message);
    else if (guest && g_str_equal(type, "searched"))
        stint_free_place(worker->services, guest->task);
    else if (guest && g_str_equal(type, "ended"))
        on_ended(worker, guest, message);
}

/* A second task that crashes it, with no progress since the first, shows that the driver is at fault. */
static enum stint_outcome judge_crash(struct worker *worker, const char *error)
{
    log_warning("%s: %s", worker->device->name, error);
    if (has_slept(worker))
        return STINT_STOPPED;
    if (worker->guests->len != 1)
        return STINT_CRASHED_MANY;
    int64_t id = ((const struct guest *)worker->guests->pdata[0])->task->id;
    if (worker->suspect && worker->suspect != id) {
        give_up_backend(worker, error, false);
        return STINT_CRASHED_MANY;
    }
    worker->suspect = id;
    return STINT_CRASHED;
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
    enum stint_outcome outcome = was == WORKER_QUITTING ? STINT_STOPPED : judge_crash(worker, error);
    timer_cancel(worker->stall_look);
    while (worker->guests->len)
        let_go(worker, worker->guests->pdata[0], outcome, error);
    if (was == WORKER_STARTING && ++worker->failed_starts >= START_LIMIT)
        give_up_backend(worker, error, false);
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
    values_replace(&worker->listed_driver, backend->driver);
    g_auto(GStrv) argv = command_line(worker);
    g_autoptr(GError) error = NULL;
    worker->channel = channel_open(worker->services->base, argv, &listener, worker, &error);
    if (!worker->channel) {
        give_up_backend(worker, error->message, false);
        return;
    }
    worker->state = WORKER_STARTING;
    worker->slept = clock_slept();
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

/* A dormant worker is started for a task, or to test a card or a back end that has not passed since. */
static void review_idleness(struct worker *worker)
{
    const struct device_backend *best = device_backend(worker->device);
    bool untested = health_is_doubted(worker->device->health) || worker->device->fault ||
                    (best && (g_strcmp0(best->name, worker->backend) != 0 ||
                              g_strcmp0(best->driver, worker->listed_driver) != 0));
    if (worker->wanted || worker->guests->len || untested) {
        worker->busy_at = clock_now();
        worker->dormant = false;
    }
    worker->wanted = false;
    if (worker->state != WORKER_READY)
        return;
    double left_s = worker->busy_at + setting(worker, "worker_idle_seconds") - clock_now();
    worker->dormant = left_s <= 0;
    if (!worker->dormant)
        timer_set(worker->idle_limit, left_s);
}

void worker_want(struct worker *worker)
{
    worker->wanted = true;
    if (worker->dormant)
        dispatch_wake(worker->services->dispatch);
}

void worker_review(struct worker *worker)
{
    end_detour_if_due(worker);
    review_idleness(worker);
    /* A card that is held, or has no work for it, gets its memory back. */
    const struct device_backend *wanted =
        worker->dormant || device_worker_obstacle(worker->device) ? NULL : device_backend(worker->device);
    bool must_retest = worker->state == WORKER_READY && health_is_doubted(worker->device->health);
    if (worker->state == WORKER_ABSENT) {
        if (wanted && !timer_is_set(worker->limit) && !timer_is_set(worker->memory_retry))
            start(worker, wanted);
    } else if (!wanted || must_retest || !g_str_equal(wanted->name, worker->backend)) {
        worker_quit(worker);
    } else if (worker->state == WORKER_READY) {
        send_configuration(worker);
        if (worker->stall_s != setting(worker, "stall_seconds"))
            note_headway(worker);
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

const char *worker_objection(const struct worker *worker)
{
    if (timer_is_set(worker->memory_retry))
        return "too little of its memory is free for a worker";
    return worker->state == WORKER_READY ? NULL : "its worker is starting";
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
                              .memory_retry = timer_new(services->base, review_soon, worker),
                              .idle_limit = timer_new(services->base, review_soon, worker),
                              .stall_look = timer_new(services->base, on_stall_look, worker),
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
    timer_destroy(worker->idle_limit);
    timer_destroy(worker->stall_look);
    g_ptr_array_unref(worker->guests);
    json_decref(worker->configuration);
    g_free(worker->backend);
    g_free(worker->driver);
    g_free(worker->listed_driver);
    g_free(worker->detour_from);
    g_free(worker);
}
