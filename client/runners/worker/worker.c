#include "client/runners/worker/worker_parts.h"

#include "client/base/channel.h"
#include "client/base/child.h"
#include "client/base/timer.h"
#include "client/base/values.h"
#include "client/core/search_program.h"
#include "client/devices/devices.h"
#include "client/devices/health.h"
#include "client/scheduler/dispatch.h"
#include "client/scheduler/orders.h"
#include "client/sensors/boards.h"
#include "common/clock.h"
#include "common/log.h"

#define START_LIMIT 3
#define RESTART_DELAY_S 0.2
#define MEMORY_RETRY_S 15

double worker_setting(const struct worker *worker, const char *name)
{
    struct setting_scope scope = device_scope(worker->device);
    return settings_real(worker->services->settings, name, &scope);
}

void worker_send_if_new(struct worker *worker, json_t **last, json_t *message)
{
    if (!json_equal(*last, message))
        channel_send(worker->channel, json_incref(message));
    json_decref(*last);
    *last = message;
}

/* It gets a booth when an application with the library first joins it, and keeps that until it exits. */
static json_t *describe_company(struct worker *worker)
{
    struct worker_orders orders = orders_for_worker(worker->services, worker->device);
    if (!worker->booth && orders.company)
        worker->booth = boards_take(dispatch_boards(worker->services->dispatch), NULL);
    if (!worker->booth)
        return NULL;
    struct booth_paths paths = boards_paths(worker->booth);
    return json_pack("{ss ss sf sf sb}", "boards", paths.boards, "board", paths.board, "weight",
                     orders.weight, "share", orders.share, "weighted", orders.weighted);
}

static void send_configuration(struct worker *worker)
{
    worker_send_if_new(worker, &worker->configuration,
                       json_pack("{ss sf sf so*}", "type", "configure", "checkpoint_s",
                                 worker_setting(worker, "checkpoint_seconds"), "duty",
                                 worker_setting(worker, "duty_limit") / 100, "company",
                                 describe_company(worker)));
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
    timer_set(worker->limit, RUNNER_STOP_TIMEOUT_S);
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
    worker_faults_defer_suspects(worker);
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

static void on_message(const json_t *message, void *data)
{
    struct worker *worker = data;
    const char *type = values_get_text(message, "type", "");
    if (g_str_equal(type, "ready"))
        on_ready(worker, message);
    else if (g_str_equal(type, "refused") && json_is_true(json_object_get(message, "no_memory")))
        on_no_memory(worker, values_get_text(message, "reason", type));
    else if (g_str_equal(type, "refused"))
        worker_faults_give_up(worker, values_get_text(message, "reason", type));
    else if (g_str_equal(type, "failed"))
        worker_faults_on_failure(worker, values_get_text(message, "reason", type));
    else
        worker_tasks_on_message(worker, type, message);
}

static void on_exited(int status, void *data)
{
    struct worker *worker = data;
    enum worker_state was = worker->state;
    worker->state = WORKER_ABSENT;
    worker->device->proven = false;
    g_clear_pointer(&worker->channel, channel_destroy);
    g_clear_pointer(&worker->configuration, json_decref);
    g_clear_pointer(&worker->booth, boards_give_back);
    timer_set(worker->limit, RESTART_DELAY_S);

    g_autofree char *how = child_describe_status(status);
    g_autofree char *error = g_strdup_printf("the worker ended with %s", how);
    enum stint_outcome outcome =
        was == WORKER_QUITTING ? STINT_STOPPED : worker_faults_judge_crash(worker, error);
    timer_cancel(worker->stall_look);
    while (worker->tasks->len)
        worker_tasks_let_go(worker, worker->tasks->pdata[0], outcome, error);
    if (was == WORKER_STARTING && ++worker->failed_starts >= START_LIMIT)
        worker_faults_give_up(worker, error);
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
        g_autofree char *trace = *worker->starts
                                     ? g_strdup_printf("%s.%u", services->trace_path, *worker->starts)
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
        worker_faults_give_up(worker, error->message);
        return;
    }
    ++*worker->starts;
    worker->state = WORKER_STARTING;
    worker->slept = clock_slept();
    timer_set(worker->limit, worker_setting(worker, "startup_seconds"));
}

/* A dormant worker is started for a task, or to test a card or a back end that has not passed since. */
static void review_idleness(struct worker *worker)
{
    const struct device_backend *best = device_backend(worker->device);
    bool untested = health_is_doubted(worker->device->health) || worker->device->fault ||
                    (best && (g_strcmp0(best->name, worker->backend) != 0 ||
                              g_strcmp0(best->driver, worker->listed_driver) != 0));
    if (worker->wanted || worker->tasks->len || untested) {
        worker->busy_at = clock_now();
        worker->dormant = false;
    }
    worker->wanted = false;
    if (worker->state != WORKER_READY)
        return;
    double left_s = worker->busy_at + worker_setting(worker, "worker_idle_seconds") - clock_now();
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
    worker_faults_review_detour(worker);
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
        if (worker->stall_s != worker_setting(worker, "stall_seconds"))
            watchdog_note_headway(worker);
        worker_tasks_review(worker);
        worker_faults_review_suspects(worker);
    }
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

struct worker *worker_create(struct services *services, struct device *device, unsigned *starts)
{
    struct worker *worker = g_new(struct worker, 1);
    *worker = (struct worker){.services = services,
                              .device = device,
                              .starts = starts,
                              .tasks = worker_tasks_new(),
                              .suspects = g_array_new(FALSE, FALSE, sizeof(int64_t)),
                              .limit = timer_new(services->base, watchdog_on_limit, worker),
                              .plan_limit = timer_new(services->base, watchdog_on_plan_limit, worker),
                              .memory_retry = timer_new(services->base, review_soon, worker),
                              .idle_limit = timer_new(services->base, review_soon, worker),
                              .stall_look = timer_new(services->base, watchdog_on_stall_look, worker),
                              .stop_limit = timer_new(services->base, watchdog_on_stop_limit, worker)};
    return worker;
}

void worker_destroy(struct worker *worker)
{
    g_clear_pointer(&worker->channel, channel_destroy);
    g_clear_pointer(&worker->booth, boards_give_back);
    timer_destroy(worker->limit);
    timer_destroy(worker->stop_limit);
    timer_destroy(worker->plan_limit);
    timer_destroy(worker->memory_retry);
    timer_destroy(worker->idle_limit);
    timer_destroy(worker->stall_look);
    g_ptr_array_unref(worker->tasks);
    g_array_unref(worker->suspects);
    json_decref(worker->configuration);
    g_free(worker->backend);
    g_free(worker->driver);
    g_free(worker->listed_driver);
    g_free(worker->detour_from);
    g_free(worker);
}
