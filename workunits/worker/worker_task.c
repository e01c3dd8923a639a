#include "workunits/worker/worker_task.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "common/clock.h"
#include "common/error.h"
#include "common/log.h"
#include "workunits/options/stamps.h"
#include "workunits/overlap.h"

#define PROGRESS_S 1.0

/* A stop waits this long for the batches in flight, and then checkpoints without them. */
#define STOP_TIMEOUT_S 0.5

enum chore {
    CHORE_NONE,
    CHORE_LOAD,    /* the first pair that has no result yet */
    CHORE_SAVE,    /* the snapshot */
    CHORE_FINISH,  /* the pair's check and result, or the checkpoint of its next pass */
    CHORE_REPEAT,  /* the search of that pass */
    CHORE_DISCARD, /* its tainted checkpoint, and its memory */
    CHORE_RELEASE, /* the pair's memory */
};

/* One -i/-o pair of the task. */
struct pair {
    unsigned index;
    struct workunit *unit;
    struct search *search;
    bool discarded;     /* its progress has been thrown away */
    double least_bytes; /* of device memory */
};

struct worker_task {
    struct workshop *workshop;
    struct account *account;
    json_t *request; /* the `prepare` message, which owns the strings here */
    json_t *id;
    const char *dir;
    struct result_author author;
    struct options *options;

    /* A chore owns these until it sets `chore_done`. */
    enum chore chore;
    atomic_bool chore_done;
    struct pair handed;
    struct times handed_times; /* for a checkpoint */
    GBytes *snapshot;
    GError *chore_error;

    struct pair pair; /* only `index` is set while a chore loads, finishes or releases it */
    struct search_status status;
    struct times earlier;   /* of this task's earlier pairs, and the pauses between them */
    uint32_t saved, saving; /* templates in the checkpoint, and in the snapshot */
    bool retracted;         /* the checkpoint claims too much */
    double fraction;

    char *group;
    struct search_settings settings;
    bool wanted, settings_changed, prepared, said_searched, stopping, ended;
    GError *error; /* why it must end */
    double pair_ended, progress_due, last_checkpoint, stop_deadline;
};

/* Chores */

static void request_review(void *workshop)
{
    g_source_set_ready_time(((struct workshop *)workshop)->review, 0);
}

static void open_search(struct worker_task *task, struct pair *pair, GError **error)
{
    if (pair->unit) {
        pair->least_bytes = workunit_least_bytes(pair->unit);
        pair->search = search_new(task->workshop->engine, pair->unit, error);
    }
    if (pair->search)
        search_set_notice(pair->search, request_review, task->workshop);
    else
        g_clear_pointer(&pair->unit, workunit_free);
}

static void load(struct worker_task *task, struct pair *pair, GError **error)
{
    if (pair->index == 0 && !overlap_check(task->options, task->dir, error))
        return;
    for (; pair->index < task->options->inputs->len; pair->index++) {
        pair->unit = workunit_load(task->options, pair->index, task->dir, error);
        /* After the reading, so that a change in the middle of it shows too. */
        g_autoptr(GError) change = NULL;
        if (!stamps_check(json_object_get(task->request, "stamps"), task->options, &change)) {
            g_clear_pointer(&pair->unit, workunit_free);
            g_clear_error(error);
            g_propagate_error(error, g_steal_pointer(&change));
        }
        if (!pair->unit || !workunit_is_done(pair->unit))
            break;
        g_clear_pointer(&pair->unit, workunit_free);
    }
    open_search(task, pair, error);
}

/* Returns whether the unit is kept for another pass. */
static bool finish(struct worker_task *task, struct pair *pair, GError **error)
{
    enum search_verdict verdict = search_verify(pair->search, error);
    pair->discarded = verdict == SEARCH_MISCOMPUTED || verdict == SEARCH_MISLED;
    g_clear_pointer(&pair->search, search_free);
    if (verdict == SEARCH_SOUND && workunit_needs_pass(pair->unit)) {
        workunit_next_pass(pair->unit);
        task->snapshot = workunit_snapshot(pair->unit, 0, &task->handed_times);
        return workunit_save(pair->unit, task->snapshot, error);
    }
    if (verdict == SEARCH_SOUND && workunit_finish(pair->unit, &task->author, error))
        pair->index++;
    return false;
}

static void discard(struct pair *pair)
{
    workunit_discard_checkpoint(pair->unit);
    pair->discarded = true;
}

void worker_task_do_chore(void *data, void *unused)
{
    (void)unused;
    struct worker_task *task = data;
    struct workshop *workshop = task->workshop;
    struct pair *pair = &task->handed;
    cpu_time_begin_work(workshop->cpu_time, task->account);
    if (task->chore == CHORE_LOAD) {
        load(task, pair, &task->chore_error);
    } else if (task->chore == CHORE_SAVE) {
        workunit_save(pair->unit, task->snapshot, &task->chore_error);
    } else if (task->chore == CHORE_REPEAT) {
        open_search(task, pair, &task->chore_error);
    } else if (task->chore != CHORE_FINISH || !finish(task, pair, &task->chore_error)) {
        if (task->chore == CHORE_DISCARD)
            discard(pair);
        g_clear_pointer(&pair->search, search_free);
        g_clear_pointer(&pair->unit, workunit_free);
    }
    cpu_time_end_work(workshop->cpu_time, task->account);
    atomic_store(&task->chore_done, true);
    request_review(workshop);
}

static void start_chore(struct worker_task *task, enum chore chore)
{
    task->chore = chore;
    task->handed = task->pair;
    if (chore != CHORE_SAVE)
        task->pair = (struct pair){.index = task->pair.index};
    atomic_store(&task->chore_done, false);
    g_thread_pool_push(task->workshop->chores, task, NULL);
}

/* Messages */

static struct times worker_task_times(const struct worker_task *task)
{
    struct times times = task->earlier;
    times_add(&times, &task->status.times);
    times.cpu_s = cpu_time_read(task->workshop->cpu_time, task->account);
    times.energy_j = NAN;
    return times;
}

static json_t *new_message(const struct worker_task *task, const char *type)
{
    return json_pack("{ss sO sf}", "type", type, "id", task->id, "fraction", task->fraction);
}

static void send_with_times(const struct worker_task *task, json_t *message)
{
    struct times times = worker_task_times(task);
    json_t *object = json_object();
    times_to_json(&times, object);
    json_object_set_new(message, "times", object);
    json_lines_send(task->workshop->lines, message);
}

static void say_progress(const struct worker_task *task, bool checkpointed)
{
    json_t *message = new_message(task, "progress");
    json_object_set_new(message, "checkpointed", json_boolean(checkpointed));
    send_with_times(task, message);
}

static void say_prepared(struct worker_task *task)
{
    const struct workunit *unit = task->pair.unit;
    double work =
        (double)workunit_template_count(unit) * workunit_spec(unit)->padded * task->options->inputs->len;
    json_t *message = new_message(task, "prepared");
    json_object_set_new(message, "work", json_integer((json_int_t)fmin(work, 0x1p62)));
    json_object_set_new(message, "method", json_string(search_method(task->pair.search)));
    json_lines_send(task->workshop->lines, message);
    task->prepared = true;
}

static const char *outcome_of(const GError *error)
{
    switch (error_kind(error)) {
    case ERROR_DEVICE:
        return "stopped";
    case ERROR_DEVICE_MEMORY:
        return "no_memory";
    case ERROR_UNSUPPORTED:
        return "unsupported";
    case ERROR_STORAGE:
        return "no_storage";
    default:
        return "failed";
    }
}

/* Only the task's own faults have an exit code; for the others it is not over. */
static int exit_code_of(const GError *error)
{
    return error && error_kind(error) <= ERROR_USAGE ? (int)error_kind(error) : 0;
}

static bool is_complete(const struct worker_task *task)
{
    return task->options && task->pair.index == task->options->inputs->len;
}

static void say_ended(struct worker_task *task)
{
    const GError *error = is_complete(task) ? NULL : task->error;
    const char *outcome = error ? outcome_of(error) : is_complete(task) ? "done" : "stopped";
    json_t *message = new_message(task, "ended");
    json_object_set_new(message, "outcome", json_string(outcome));
    json_object_set_new(message, "error", json_lines_text(error ? error->message : NULL));
    json_object_set_new(message, "exit_code", json_integer(exit_code_of(error)));
    json_object_set_new(message, "least_bytes", json_real(task->pair.least_bytes));
    send_with_times(task, message);
    task->ended = true;
}

/* The state machine */

void worker_task_stop(struct worker_task *task)
{
    if (!task->stopping)
        task->stop_deadline = clock_now() + STOP_TIMEOUT_S;
    task->stopping = true;
}

/* Takes the error; the first is the one reported. The daemon hears of a failed device before it hears of the
 * tasks, so that it does not send them straight back. */
static void give_up(struct worker_task *task, GError *error)
{
    struct workshop *workshop = task->workshop;
    /* Memory that runs out inside a batch ends the engine too, though the device is not at fault. */
    bool full = error_kind(error) == ERROR_DEVICE_MEMORY && task->status.state == SEARCH_FAILED;
    if ((full || error_kind(error) == ERROR_DEVICE) && !workshop->failure) {
        workshop->failure = g_strdup(error->message);
        json_t *reason = json_lines_text(error->message);
        json_lines_send(workshop->lines, full ? json_pack("{ss so sb sb}", "type", "refused", "reason",
                                                          reason, "no_memory", true, "miscomputes", false)
                                              : json_pack("{ss so}", "type", "failed", "reason", reason));
        request_review(workshop);
    }
    if (task->error)
        g_error_free(error);
    else
        task->error = error;
    worker_task_stop(task);
}

void worker_task_observe(struct worker_task *task)
{
    if (!task->pair.search)
        return;
    struct search_status status = search_wait(task->pair.search, 0);
    task->retracted |= status.retracted && !task->status.retracted;
    task->status = status;
    uint32_t templates = workunit_template_count(task->pair.unit);
    double part = templates ? (double)task->status.done / templates : 0;
    task->fraction = (task->pair.index + part) / task->options->inputs->len;
    cpu_time_note_gpu_time(task->workshop->cpu_time, task->account,
                           task->earlier.gpu_s + task->status.times.gpu_s);
}

static void take_pair(struct worker_task *task, double now)
{
    task->pair = task->handed;
    task->fraction = fmax(task->fraction, (double)task->pair.index / task->options->inputs->len);
    if (task->pair.discarded) {
        task->fraction = (double)task->pair.index / task->options->inputs->len;
        worker_task_stop(task);
    }
    if (!task->pair.search)
        return;
    times_add(&task->earlier, &task->status.times);
    if (task->pair_ended > 0)
        task->earlier.elapsed_s += now - task->pair_ended;
    task->saved = workunit_restored_templates(task->pair.unit);
    task->settings_changed = true;
    worker_task_observe(task);
    if (!task->prepared && !task->ended)
        say_prepared(task);
}

static void end_chore(struct worker_task *task, double now)
{
    enum chore chore = task->chore;
    task->chore = CHORE_NONE;
    g_clear_pointer(&task->snapshot, g_bytes_unref);
    if (chore == CHORE_SAVE) {
        task->saved = task->saving; /* after a failure too, so that it is not tried for ever */
        task->last_checkpoint = now;
        if (!task->chore_error && !task->stopping)
            say_progress(task, true);
    } else {
        take_pair(task, now);
    }
    if (task->chore_error)
        give_up(task, g_steal_pointer(&task->chore_error));
}

static struct times times_of_all_stints(const struct worker_task *task)
{
    struct times total = workunit_restored_times(task->pair.unit), times = worker_task_times(task);
    times_add(&total, &times);
    return total;
}

static void start_saving(struct worker_task *task)
{
    struct times total = times_of_all_stints(task);
    task->snapshot = search_snapshot(task->pair.search, &total);
    task->saving = task->status.done;
    task->retracted = false;
    start_chore(task, CHORE_SAVE);
}

static bool has_unsaved_work(const struct worker_task *task)
{
    return task->pair.search && (task->status.done != task->saved || task->retracted) &&
           task->options->checkpoint;
}

/* A stop does not wait for loading, nor long for the device: what they hold is released after `ended`. */
static double advance_stopping(struct worker_task *task, double now)
{
    if (task->pair.search) {
        search_hold(task->pair.search);
        worker_task_observe(task);
    }
    bool in_flight = task->pair.search && task->status.state == SEARCH_RUNNING;
    bool patient = now < task->stop_deadline;
    if (task->chore == CHORE_SAVE || task->chore == CHORE_FINISH || task->chore == CHORE_DISCARD)
        return INFINITY;
    if (task->pair.search && search_is_tainted(task->pair.search)) {
        start_chore(task, CHORE_DISCARD);
        return INFINITY;
    }
    if (patient && (in_flight || task->chore == CHORE_RELEASE))
        return task->stop_deadline;
    if (has_unsaved_work(task)) {
        start_saving(task);
        return INFINITY;
    }
    if (patient && task->pair.search) {
        start_chore(task, CHORE_RELEASE);
        return task->stop_deadline;
    }
    say_ended(task);
    return INFINITY;
}

static double advance_running(struct worker_task *task, double now)
{
    if (now >= task->progress_due) {
        say_progress(task, false);
        task->progress_due = floor(now / PROGRESS_S + 1.5) * PROGRESS_S; /* all tasks share one wake-up */
    }
    if (task->chore != CHORE_NONE)
        return task->progress_due;
    double checkpoint_due = task->last_checkpoint + task->workshop->checkpoint_s;
    if (now < checkpoint_due && !task->retracted)
        return fmin(task->progress_due, checkpoint_due);
    if (!has_unsaved_work(task))
        return fmin(task->progress_due, now + task->workshop->checkpoint_s);
    start_saving(task);
    return task->progress_due;
}

static void advance_searched(struct worker_task *task, double now)
{
    if (task->pair.index + 1 == task->options->inputs->len && !task->said_searched &&
        !workunit_needs_pass(task->pair.unit)) {
        json_lines_send(task->workshop->lines, new_message(task, "searched"));
        task->said_searched = true;
    }
    if (task->chore == CHORE_NONE) {
        task->pair_ended = now;
        task->handed_times = times_of_all_stints(task);
        start_chore(task, CHORE_FINISH);
    }
}

static double advance_pair(struct worker_task *task, double now)
{
    if (task->wanted && task->settings_changed) {
        if (task->status.state == SEARCH_HELD) {
            task->last_checkpoint = now;
            task->progress_due = fmax(task->progress_due, now + PROGRESS_S);
        }
        task->settings_changed = false;
        search_run(task->pair.search, &task->settings);
        worker_task_observe(task);
    }
    if (task->status.state == SEARCH_RUNNING)
        return advance_running(task, now);
    if (task->status.state == SEARCH_FINISHED)
        advance_searched(task, now);
    return INFINITY;
}

double worker_task_advance(struct worker_task *task, double now)
{
    if (task->chore != CHORE_NONE && atomic_load(&task->chore_done))
        end_chore(task, now);
    if (task->pair.search && task->status.state == SEARCH_FAILED && !task->error)
        give_up(task, g_error_copy(search_error(task->pair.search)));

    double next = INFINITY;
    if (!task->ended) {
        if (is_complete(task))
            say_ended(task);
        else if (task->stopping)
            next = advance_stopping(task, now);
        else if (task->pair.search)
            next = advance_pair(task, now);
        else if (task->chore == CHORE_NONE)
            start_chore(task, task->pair.unit ? CHORE_REPEAT : CHORE_LOAD);
    }
    if (task->ended && task->chore == CHORE_NONE && task->pair.unit)
        start_chore(task, CHORE_RELEASE);
    return next;
}

/* Requests */

static const char *text_field(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name));
}

static struct options *parse_flags(const json_t *message, GError **error)
{
    const json_t *list = json_object_get(message, "args");
    g_autofree const char **args = g_new0(const char *, json_array_size(list) + 1);
    for (size_t i = 0; i < json_array_size(list); i++)
        args[i] = json_string_value(json_array_get(list, i));
    g_autoptr(Options) options = options_parse(args, NULL, error);
    if (!options)
        return NULL;
    if (options->mode != OPTIONS_SEARCH) {
        error_set(error, ERROR_USAGE, "the task's flags do not ask for a search");
        return NULL;
    }
    if (text_field(message, "checkpoint")) {
        g_free(options->checkpoint);
        options->checkpoint = g_strdup(text_field(message, "checkpoint"));
    }
    return g_steal_pointer(&options);
}

struct worker_task *worker_task_new(struct workshop *workshop, const json_t *message)
{
    struct worker_task *task = g_new0(struct worker_task, 1);
    task->workshop = workshop;
    task->account = cpu_time_open(workshop->cpu_time);
    task->request = json_deep_copy(message);
    task->id = json_object_get(task->request, "id");
    task->dir = text_field(task->request, "dir");
    const json_t *author = json_object_get(task->request, "author");
    task->author = (struct result_author){
        .user_id = (int)json_integer_value(json_object_get(author, "user_id")),
        .host_id = (int)json_integer_value(json_object_get(author, "host_id")),
        .user_name = text_field(author, "user_name"),
        .host_cpid = text_field(author, "host_cpid"),
    };
    GError *error = NULL;
    task->options = parse_flags(message, &error);
    if (!task->options)
        give_up(task, error);
    return task;
}

void worker_task_run(struct worker_task *task, const json_t *message)
{
    g_free(task->group);
    task->group = g_strdup(text_field(message, "group"));
    task->settings = (struct search_settings){
        .group = task->group,
        .weight = json_number_value(json_object_get(message, "weight")),
        .sync = g_strcmp0(text_field(message, "sync"), "spin") == 0 ? SYNC_SPIN : SYNC_BLOCK,
    };
    task->wanted = task->settings_changed = true;
}

bool worker_task_is(const struct worker_task *task, const json_t *id)
{
    return !task->ended && json_equal(task->id, id);
}

bool worker_task_has_ended(const struct worker_task *task)
{
    return task->ended;
}

bool worker_task_is_spent(const struct worker_task *task)
{
    return task->ended && task->chore == CHORE_NONE;
}

void worker_task_free(struct worker_task *task)
{
    cpu_time_close(task->workshop->cpu_time, task->account);
    g_clear_pointer(&task->options, options_free);
    g_clear_error(&task->error);
    json_decref(task->request);
    g_free(task->group);
    g_free(task);
}
