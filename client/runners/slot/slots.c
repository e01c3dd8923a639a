#include "client/runners/slot/slots.h"

#include <math.h>

#include "client/base/channel.h"
#include "client/base/child.h"
#include "client/base/pool.h"
#include "client/base/timer.h"
#include "client/base/values.h"
#include "client/devices/devices.h"
#include "client/keeper/app_exit.h"
#include "client/keeper/contain.h"
#include "client/keeper/keeper.h"
#include "client/keeper/tree.h"
#include "client/runners/slot/blame.h"
#include "client/runners/slot/launch_spec.h"
#include "client/runners/slot/library.h"
#include "client/scheduler/dispatch.h"
#include "client/scheduler/stint.h"
#include "client/sensors/meter.h"
#include "client/sources/boinc/boinc.h"
#include "client/users/privacy.h"
#include "common/clock.h"
#include "common/log.h"

/* For a keeper to sync the slot and leave, once its application has gone. */
#define KEEPER_EXIT_S 5.0
/* As in the stock client, a time limit under the first is taken for a mistake, and the second replaces it. */
#define LEAST_TIME_LIMIT_S 120.0
#define SPARE_TIME_LIMIT_S (12 * 3600.0)
#define NO_KEEPER_DELAY_S 10.0
#define BAD_FILE_DELAY_S 1.0
#define STALE_READING_S 1.5

static const char LATER[] = "the ready tasks' applications are to be started again later";

struct slots {
    struct services *services;
    GHashTable *runs;    /* struct task -> struct run */
    GHashTable *checked; /* boinc_task_version_key() -> the latest mark of signed_check() */
    struct fallback *fallback;
    bool has_postponed; /* since the last recall_postponed() */
    bool warned, warned_untraced;
};

/* One start of one task. */
struct run {
    struct slots *slots;
    struct task *task;
    struct channel *channel;
    struct meter *meter;
    json_t *post;            /* what the keeper was last told */
    struct library *library; /* NULL if it has no keeper */
    struct timer *failure;   /* concludes it, where no keeper's exit will */
    double began, ended;     /* clock_now(), or 0 */
    double fraction, saved_fraction, cpu_s;
    double duty;            /* as the keeper has it */
    double seen_s, seen_at; /* the meter's, and clock_now() when it last changed */
    double quit_s;          /* as in its launch spec */
    double slept;           /* clock_slept() when it began */
    bool confined, misplaced, renewable, stalled;
    bool awaits_test;         /* it has failed, and keeps its place until its card has been tested */
    struct app_exit app_exit; /* the keeper's */
    struct app_exit overrun;  /* ours, which replaces a mere stop */
};

struct sweep {
    struct run *run;
    char *dir;
};

static void free_run(void *data)
{
    struct run *run = data;
    meter_destroy(run->meter);
    json_decref(run->post);
    library_destroy(run->library);
    timer_destroy(run->failure);
    /* If the daemon is leaving, the keeper sees the socket close and ends the tree, which killing it would
     * not. */
    g_clear_pointer(&run->channel, channel_abandon);
    g_free(run);
}

static void note_placement(struct run *run, const char *card)
{
    if (!card || run->misplaced || g_str_equal(card, run->task->device->id))
        return;
    run->misplaced = true;
    log_warning("%s: its application was given %s, but runs on %s", run->task->name, run->task->device->id,
                card);
    task_set_extra(run->task, "ran_on", values_text(card));
}

/* The figure also stands still while the sensors do not answer, which must not pass for an idle card. */
static void send_gpu_time(struct run *run, const struct meter_reading *reading, double library_s)
{
    double now = clock_now(), gpu_s, as_of = now;
    if (reading->seen_s != run->seen_s)
        run->seen_at = now;
    run->seen_s = reading->seen_s;
    if (run->task->device->is_cpu) {
        gpu_s = 0;
    } else if (isnan(reading->gpu_s) && run->task->library == TASK_LIBRARY_ACTIVE) {
        gpu_s = library_s;
    } else {
        as_of = run->seen_at;
        gpu_s = now - as_of < STALE_READING_S ? reading->gpu_s : NAN;
    }
    if (!run->ended && run->channel)
        channel_send(run->channel, json_pack("{so sf}", "gpu_s", values_real(gpu_s), "as_of", as_of));
}

static double duty_limit(const struct run *run)
{
    struct setting_scope scope = device_scope(run->task->device);
    return settings_real(run->slots->services->settings, "duty_limit", &scope) / 100;
}

/* The keeper suspends only an application that the library does not hold back. */
static void steer(struct run *run)
{
    double duty = library_steer(run->library) ? 1 : duty_limit(run);
    if (run->channel && duty != run->duty)
        channel_send(run->channel, json_pack("{sf}", "duty", duty));
    run->duty = duty;
}

static void account(struct run *run, bool checkpointed)
{
    if (!run->meter)
        return;
    struct meter_reading reading = meter_read(run->meter);
    struct times times = {.elapsed_s = (run->ended ? run->ended : clock_now()) - run->began,
                          .gpu_s = reading.gpu_s,
                          .gpu_error_s = reading.gpu_error_s,
                          .wait_s = reading.wait_s,
                          .cpu_s = run->cpu_s,
                          .energy_j = NAN};
    g_strlcpy(times.gpu_method, reading.method, sizeof times.gpu_method);
    library_account(run->library, &reading, run->app_exit.kind == APP_EXIT_DONE, &times);
    meter_set_seated(run->meter, library_keeps_windows(run->library));
    if (run->ended && isnan(times.gpu_s))
        task_set_extra(run->task, "gpu_unknown", values_text(reading.reason));
    note_placement(run, reading.card);
    send_gpu_time(run, &reading, times.gpu_s);
    steer(run);
    stint_progress(run->slots->services, run->task, run->fraction, &times, checkpointed);
}

static void ask_to_stop(struct run *run, bool for_good)
{
    if (run->channel)
        channel_send(run->channel, json_pack("{ss}", "stop", for_good ? "abort" : "quit"));
}

/* A server knows only the best card of each vendor, and sets its limits by that. */
static double slowness(const struct services *services, const struct device *device)
{
    const GPtrArray *devices = devices_all(services->devices);
    double best = boinc_device_flops(device);
    for (unsigned i = 0; i < devices->len; i++)
        if (boinc_device_resource(devices->pdata[i]) == boinc_device_resource(device))
            best = fmax(best, boinc_device_flops(devices->pdata[i]));
    return best / boinc_device_flops(device);
}

/* The limit is for a task that has the best card to itself, so it is charged no time that others had. */
static void check_time_limit(struct run *run)
{
    const struct task *task = run->task;
    double limit_s = boinc_task_job(task)->time_limit_s;
    if (limit_s > 0 && limit_s < LEAST_TIME_LIMIT_S)
        limit_s = SPARE_TIME_LIMIT_S;
    limit_s *= slowness(run->slots->services, task->device);
    double sharers = task_sharers(task, 1);
    double own_s = task->times.elapsed_s * duty_limit(run) / sharers;
    own_s = fmin(own_s, task->times.elapsed_s - task->times.wait_s); /* fmin passes over NAN */
    if (limit_s <= 0 || own_s <= limit_s || run->overrun.kind || task->phase != TASK_RUNNING)
        return;
    run->overrun = app_exit_make(APP_EXIT_FAILED, APP_EXIT_TIME_LIMIT,
                                 "it has had %.0f s of its device, and the limit is %.0f s", own_s, limit_s);
    ask_to_stop(run, true);
}

static void note_tracing(struct run *run, const json_t *message)
{
    const char *obstacle = values_get_text(message, "obstacle", NULL);
    run->task->untraced = obstacle != NULL;
    if (obstacle && !run->slots->warned_untraced)
        log_warning("%s, so %s; pulsard puts its own files' modes back", obstacle,
                    values_get_text(message, "loss", ""));
    run->slots->warned_untraced |= run->task->untraced;
}

static void begin(struct run *run, const json_t *message)
{
    struct services *services = run->slots->services;
    struct task *task = run->task;
    const struct device_backend *backend = device_backend(task->device);
    run->began = clock_now();
    run->slept = clock_slept();
    task->renew = false;
    task->device->hosts_applications = true;
    note_tracing(run, message);
    g_hash_table_insert(run->slots->checked, boinc_task_version_key(task),
                        g_strdup(values_get_text(message, "checked", "")));
    run->meter = meter_start(services->sensors, channel_pid(run->channel), task->device->id);
    if (library_is_offered(run->library) && !json_is_true(json_object_get(message, "library")))
        library_withdraw(run->library, "the library cannot be loaded into a 32-bit program");
    meter_set_seated(run->meter, library_keeps_windows(run->library));
    dispatch_wake(services->dispatch); /* its neighbours' orders depend on it */
    task_set_extra(task, "pid", json_integer(values_get_int(message, "pid")));
    stint_begin(services, task, "application", backend ? backend->driver : NULL, NULL);
}

/* Landlock tells nobody what it refuses, so the application's own words are the only sign. */
static void point_to_denial(const struct run *run, const char *log)
{
    static const char DENIALS[] =
        "^.{0,200}?(Permission denied|Operation not permitted|Invalid cross-device link).{0,200}";
    if (!run->confined || run->app_exit.kind != APP_EXIT_FAILED)
        return;
    g_autoptr(GRegex) denial = g_regex_new(DENIALS, G_REGEX_MULTILINE, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_regex_match(denial, log, 0, &match))
        return;
    g_autofree char *line = g_match_info_fetch(match, 0);
    g_autofree char *guarded = privacy_hide_environment(run->slots->services->settings, line);
    g_autofree char *shown = g_strescape(guarded, NULL);
    log_warning(
        "%s: its application said \"%s\"; if its confinement is the cause, app_read_paths and "
        "app_write_paths "
        "open a folder to it, containment = network opens the network, and containment = off lifts all",
        run->task->name, shown);
}

static void take_app_exit(struct run *run, const json_t *message)
{
    run->ended = clock_now();
    g_autofree char *reason = /* it may quote the application */
        privacy_hide_environment(run->slots->services->settings, values_get_text(message, "reason", ""));
    run->app_exit = app_exit_make((enum app_exit_kind)values_get_int(message, "kind"),
                                  values_get_int(message, "code"), "%s", reason);
    run->app_exit.delay_s = values_get_real(message, "delay_s");
    run->renewable = json_is_true(json_object_get(message, "renewable"));
    run->stalled = json_is_true(json_object_get(message, "stalled"));
    run->saved_fraction = values_get_real(message, "saved_fraction");
    if (json_is_true(json_object_get(message, "killed")))
        log_warning("%s: its application did not leave in time, and was killed%s", run->task->name,
                    run->app_exit.kind == APP_EXIT_STOPPED && !run->task->abort_reason && !run->overrun.kind
                        ? "; app_quit_seconds gives it longer to save its work"
                        : "");
    point_to_denial(run, values_get_text(message, "log", ""));
    if (values_get_text(message, "log", NULL))
        boinc_task_set_log(run->task, values_get_text(message, "log", NULL));
}

static void send_post(struct run *run)
{
    json_auto_t *before = run->post;
    run->post = boinc_task_post(run->task);
    if (run->channel && !json_equal(before, run->post))
        channel_send(run->channel, json_pack("{sO}", "post", run->post));
}

static void on_message(const json_t *message, void *data)
{
    struct run *run = data;
    const char *event = values_get_text(message, "event", "");
    run->fraction = values_get_real(message, "fraction");
    run->cpu_s = fmax(run->cpu_s, values_get_real(message, "cpu_s"));
    if (g_str_equal(event, "started") && !run->began) {
        begin(run, message);
    } else if (g_str_equal(event, "progress")) {
        run->task->resident_bytes = values_get_real(message, "resident_bytes");
        account(run, json_is_true(json_object_get(message, "checkpointed")));
        check_time_limit(run);
        send_post(run);
    } else if (g_str_equal(event, "quiet")) {
        log_warning(
            "%s: its application has shown no progress for %.0f s, but may be busy, so it is left to run; "
            "to start it again, suspend and resume the task",
            run->task->name, values_get_real(message, "seconds"));
    } else if (g_str_equal(event, "finishing")) {
        stint_free_place(run->slots->services, run->task);
    } else if (g_str_equal(event, "ended")) {
        take_app_exit(run, message);
    } else {
        boinc_task_take_post(run->task, message);
    }
}

static enum stint_outcome outcome_of(struct task *task, const struct app_exit *app_exit)
{
    switch (app_exit->kind) {
    case APP_EXIT_DONE:
        return STINT_DONE;
    case APP_EXIT_NO_STORAGE:
        return STINT_NO_STORAGE;
    case APP_EXIT_FAILED:
        task->exit_code = app_exit->code;
        return STINT_FAILED;
    case APP_EXIT_AGAIN:
        log_warning("%s: %s; it goes on from %.0f %% in %.0f s", task->name, app_exit->reason,
                    100 * task->fraction, app_exit->delay_s);
        task->not_before = clock_now() + app_exit->delay_s;
        task->deferral = LATER;
        return STINT_STOPPED;
    case APP_EXIT_BAD_FILE:
        log_warning("%s: %s; it is fetched again", task->name, app_exit->reason);
        task->not_before = clock_now() + BAD_FILE_DELAY_S;
        task->deferral = "the ready tasks' programs have just been fetched again";
        return STINT_STOPPED;
    case APP_EXIT_NONE:
        return STINT_CRASHED;
    default:
        return STINT_STOPPED;
    }
}

/* Whether a bad card could have made the application end so. */
static bool may_be_the_cards(const struct run *run, const struct app_exit *app_exit)
{
    return app_exit->kind == APP_EXIT_FAILED && run->began > 0 && app_exit->code != APP_EXIT_DISK_LIMIT &&
           app_exit->code != APP_EXIT_TIME_LIMIT && app_exit->code != APP_EXIT_MEMORY_LIMIT &&
           app_exit->code != APP_EXIT_CANNOT_START;
}

/* Whether the library may be why it ended so. A time limit would only be met again. */
static bool may_be_the_librarys(const struct run *run, const struct app_exit *app_exit)
{
    bool failed = app_exit->kind == APP_EXIT_FAILED && app_exit->code != APP_EXIT_TIME_LIMIT;
    return (failed || run->stalled) && run->began > 0 && !run->task->abort_reason;
}

static bool is_tried_again(const struct run *run, const struct app_exit *app_exit)
{
    struct task *task = run->task;
    bool suspicious = may_be_the_cards(run, app_exit);
    if (!task->device->is_cpu && clock_slept() > run->slept + RUNNER_SLEEP_S) {
        if (suspicious)
            log_warning("%s: %s after the machine slept; the task will be started again", task->name,
                        app_exit->reason);
        return suspicious;
    }
    if (suspicious && blame_falls_on_card(task, app_exit->reason))
        return true;
    if (may_be_the_librarys(run, app_exit) &&
        fallback_note_failure(task, library_is_offered(run->library), app_exit->reason)) {
        task->has_failed |= suspicious;
        return true;
    }
    return suspicious && blame_excuses(task, app_exit->reason);
}

/* Applications put themselves off when a card's memory is short, and the end of a task frees some. */
static void recall_postponed(struct slots *slots)
{
    struct queue *queue = slots->services->queue;
    slots->has_postponed = false;
    g_autoptr(GPtrArray) tasks = queue_tasks(queue, NULL);
    for (unsigned i = 0; i < tasks->len; i++) {
        struct task *task = tasks->pdata[i];
        if (task->phase == TASK_READY && task->deferral == LATER &&
            boinc_task_job(task)->resource != BOINC_CPU)
            queue_defer(queue, task, 0, NULL);
    }
}

static void conclude(void *data)
{
    struct run *run = data;
    struct slots *slots = run->slots;
    struct task *task = run->task;
    account(run, false);
    struct app_exit app_exit =
        run->overrun.kind && run->app_exit.kind != APP_EXIT_DONE ? run->overrun : run->app_exit;
    json_object_del(task->extra, "pid");
    if (!run->awaits_test && may_be_the_cards(run, &app_exit)) {
        blame_open(task);
        run->awaits_test = blame_is_pending(task) && !dispatch_is_shutting_down(slots->services->dispatch);
        if (run->awaits_test)
            return;
    }
    if (app_exit.kind == APP_EXIT_DONE) {
        blame_clear(task);
        fallback_note_success(slots->fallback, task);
    } else if (is_tried_again(run, &app_exit)) {
        task->fraction = run->saved_fraction;
        app_exit.kind = APP_EXIT_STOPPED;
    }
    /* Only as the last resort, since a good checkpoint would go too. */
    if (run->renewable && may_be_the_cards(run, &app_exit)) {
        log_warning("%s: %s; it had been cut off before, so it starts from the beginning", task->name,
                    app_exit.reason);
        task->renew = true;
        task->fraction = 0;
        app_exit.kind = APP_EXIT_STOPPED;
    }
    if (app_exit.kind == APP_EXIT_DONE && boinc_task_job(task)->resource != BOINC_CPU && slots->has_postponed)
        recall_postponed(slots);
    slots->has_postponed |= app_exit.kind == APP_EXIT_AGAIN;
    g_hash_table_remove(slots->runs, task);
    stint_end(slots->services, task, outcome_of(task, &app_exit), app_exit.reason);
    if (app_exit.kind == APP_EXIT_BAD_FILE)
        boinc_task_fetch_again(task);
    dispatch_wake(slots->services->dispatch);
}

static void read_meter_once_more(struct run *run)
{
    /* The next task need not wait for the sensors. One that will go on must still count as work in hand. */
    if (run->task->phase == TASK_RUNNING && run->app_exit.kind == APP_EXIT_DONE)
        stint_free_place(run->slots->services, run->task);
    if (run->meter)
        meter_finish(run->meter, conclude, run);
    else
        conclude(run);
}

static void sweep(void *data)
{
    tree_sweep(((struct sweep *)data)->dir);
}

static void swept(void *data)
{
    g_autofree struct sweep *job = data;
    g_free(job->dir);
    read_meter_once_more(job->run);
}

static void on_exited(int status, void *data)
{
    struct run *run = data;
    g_clear_pointer(&run->channel, channel_destroy);
    if (run->app_exit.kind) {
        read_meter_once_more(run);
        return;
    }
    g_autofree char *how = child_describe_status(status);
    run->ended = clock_now();
    run->app_exit = app_exit_make(APP_EXIT_NONE, 0, "the keeper of its slot ended with %s", how);
    log_warning("%s: %s", run->task->name, run->app_exit.reason);
    struct sweep job = {run, g_strdup(run->task->dir)};
    pool_run(run->slots->services->pool, sweep, swept, g_memdup2(&job, sizeof job));
}

static void run_task(void *state, struct task *task)
{
    static const struct channel_listener listener = {on_message, on_exited};
    struct slots *slots = state;
    struct run *run = g_new(struct run, 1);
    *run = (struct run){slots, task, .failure = timer_new(slots->services->base, conclude, run), .duty = 1};
    g_hash_table_insert(slots->runs, task, run);
    if (!slots->warned && contain_abi() == 0) {
        g_autofree char *warning = contain_describe();
        log_warning("%s", warning);
    }
    slots->warned = true;

    /* This very program, even if a package has replaced it on the disk. */
    char *argv[] = {"/proc/self/exe", KEEPER_FLAG, NULL};
    g_autoptr(GError) error = NULL;
    run->channel = channel_open(slots->services->base, argv, &listener, run, &error);
    if (!run->channel) {
        run->app_exit = app_exit_make(APP_EXIT_AGAIN, 0, "%s", error->message);
        run->app_exit.delay_s = NO_KEEPER_DELAY_S;
        timer_set(run->failure, 0);
        return;
    }
    boinc_task_take_version(task);
    json_t *spec = launch_spec_make(slots->services, task);
    run->library = library_offer(slots->services, slots->fallback, task, spec);
    run->confined = json_is_object(json_object_get(spec, "containment")) && contain_abi() > 0;
    run->quit_s = values_get_real(spec, "quit_s");
    g_autofree char *version = boinc_task_version_key(task);
    json_object_set_new(spec, "checked", values_text(g_hash_table_lookup(slots->checked, version)));
    json_object_set_new(spec, "renew", json_boolean(task->renew));
    json_object_set(spec, "post", run->post = boinc_task_post(task));
    channel_send(run->channel, spec);
    steer(run);
}

static void stop(void *state, struct task *task)
{
    ask_to_stop(g_hash_table_lookup(((struct slots *)state)->runs, task), task->abort_reason);
}

static void review(void *state)
{
    g_autoptr(GList) all = g_hash_table_get_values(((struct slots *)state)->runs);
    for (const GList *at = all; at; at = at->next) {
        struct run *run = at->data;
        steer(run);
        if (run->awaits_test && !blame_is_pending(run->task))
            timer_set(run->failure, 0);
    }
}

static void shut_down(void *state)
{
    g_autoptr(GList) all = g_hash_table_get_values(((struct slots *)state)->runs);
    for (const GList *at = all; at; at = at->next) {
        struct run *run = at->data;
        ask_to_stop(run, false);
        if (run->awaits_test)
            timer_set(run->failure, 0);
    }
}

static double stop_seconds(void *state)
{
    double longest_s = 0;
    g_autoptr(GList) all = g_hash_table_get_values(((struct slots *)state)->runs);
    for (const GList *at = all; at; at = at->next)
        longest_s = fmax(longest_s, ((const struct run *)at->data)->quit_s + KEEPER_EXIT_S);
    return longest_s;
}

/* Which cards suit a version is the source's to say. */
static const char *objection(void *state G_GNUC_UNUSED, const struct task *task, const struct device *device)
{
    return boinc_task_version(task) ? blame_objection(device)
                                    : "the ready tasks have no version of their application";
}

static bool has_children(void *state)
{
    return g_hash_table_size(((struct slots *)state)->runs) > 0;
}

static void *open_slots(struct services *services)
{
    struct slots *slots = g_new(struct slots, 1);
    *slots = (struct slots){services, g_hash_table_new_full(NULL, NULL, NULL, free_run),
                            g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
                            fallback_create(services)};
    g_autoptr(GPtrArray) tasks = queue_tasks(services->queue, NULL);
    for (unsigned i = 0; i < tasks->len; i++) /* a pid is stored only by a daemon that was killed */
        if (json_object_del(((struct task *)tasks->pdata[i])->extra, "pid") == 0)
            library_note_kill(tasks->pdata[i]);
    return slots;
}

static void close_slots(void *state)
{
    struct slots *slots = state;
    g_hash_table_unref(slots->runs);
    g_hash_table_unref(slots->checked);
    fallback_destroy(slots->fallback);
    g_free(slots);
}

const struct runner slots_runner = {
    .name = BOINC_RUNNER_SLOT,
    .open = open_slots,
    .close = close_slots,
    .review = review,
    .objection = objection,
    .run = run_task,
    .stop = stop,
    .shut_down = shut_down,
    .stop_seconds = stop_seconds,
    .has_children = has_children,
};
