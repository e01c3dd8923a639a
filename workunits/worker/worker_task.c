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
#define STOP_PATIENCE_S 0.5

enum chore {
    CHORE_NONE,
    CHORE_LOAD,    /* the first pair that has no result yet */
    CHORE_SAVE,    /* the snapshot */
    CHORE_FINISH,  /* the pair's check and result */
    CHORE_DISCARD, /* its tainted checkpoint, and its memory */
    CHORE_RELEASE, /* the pair's memory */
};

/* One -i/-o pair of the task. */
struct pair {
    unsigned index;
    struct workunit *unit;
    struct task *task;
    bool discarded;     /* its progress has been thrown away */
    double least_bytes; /* of device memory */
};

struct stint {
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
    GBytes *snapshot;
    GError *chore_error;

    struct pair pair; /* only `index` is set while a chore loads, finishes or releases it */
    struct task_status status;
    struct times earlier;   /* of this stint's earlier pairs, and the pauses between them */
    uint32_t saved, saving; /* templates in the checkpoint, and in the snapshot */
    double fraction;

    char *group;
    struct task_settings settings;
    bool wanted, settings_changed, prepared, said_searched, stopping, ended;
    GError *error; /* why it must end */
    double pair_ended, progress_due, last_checkpoint, stop_deadline;
};

/* Chores */

static void request_review(void *workshop)
{
    g_source_set_ready_time(((struct workshop *)workshop)->review, 0);
}

static void load(struct stint *stint, struct pair *pair, GError **error)
{
    if (pair->index == 0 && !overlap_check(stint->options, stint->dir, error))
        return;
    for (; pair->index < stint->options->inputs->len; pair->index++) {
        pair->unit = workunit_load(stint->options, pair->index, stint->dir, error);
        /* After the reading, so that a change in the middle of it shows too. */
        g_autoptr(GError) change = NULL;
        if (!stamps_check(json_object_get(stint->request, "stamps"), stint->options, &change)) {
            g_clear_pointer(&pair->unit, workunit_free);
            g_clear_error(error);
            g_propagate_error(error, g_steal_pointer(&change));
        }
        if (!pair->unit || !workunit_is_done(pair->unit))
            break;
        g_clear_pointer(&pair->unit, workunit_free);
    }
    if (pair->unit) {
        pair->least_bytes = workunit_least_bytes(pair->unit);
        pair->task = task_new(stint->workshop->engine, pair->unit, error);
    }
    if (pair->task)
        task_set_notice(pair->task, request_review, stint->workshop);
    else
        g_clear_pointer(&pair->unit, workunit_free);
}

static void finish(struct stint *stint, struct pair *pair, GError **error)
{
    enum task_verdict verdict = task_verify(pair->task, error);
    if (verdict == TASK_SOUND && workunit_finish(pair->unit, &stint->author, error))
        pair->index++;
    pair->discarded = verdict == TASK_MISCOMPUTED || verdict == TASK_MISLED;
}

static void discard(struct pair *pair)
{
    workunit_discard_checkpoint(pair->unit);
    pair->discarded = true;
}

void stint_do_chore(void *data, void *unused)
{
    (void)unused;
    struct stint *stint = data;
    struct workshop *workshop = stint->workshop;
    struct pair *pair = &stint->handed;
    ledger_begin_work(workshop->ledger, stint->account);
    if (stint->chore == CHORE_LOAD) {
        load(stint, pair, &stint->chore_error);
    } else if (stint->chore == CHORE_SAVE) {
        workunit_save(pair->unit, stint->snapshot, &stint->chore_error);
    } else {
        if (stint->chore == CHORE_FINISH)
            finish(stint, pair, &stint->chore_error);
        else if (stint->chore == CHORE_DISCARD)
            discard(pair);
        g_clear_pointer(&pair->task, task_free);
        g_clear_pointer(&pair->unit, workunit_free);
    }
    ledger_end_work(workshop->ledger, stint->account);
    atomic_store(&stint->chore_done, true);
    request_review(workshop);
}

static void start_chore(struct stint *stint, enum chore chore)
{
    stint->chore = chore;
    stint->handed = stint->pair;
    if (chore != CHORE_SAVE)
        stint->pair = (struct pair){.index = stint->pair.index};
    atomic_store(&stint->chore_done, false);
    g_thread_pool_push(stint->workshop->chores, stint, NULL);
}

/* Messages */

static struct times stint_times(const struct stint *stint)
{
    struct times times = stint->earlier;
    times_add(&times, &stint->status.times);
    times.cpu_s = ledger_read(stint->workshop->ledger, stint->account);
    times.energy_j = NAN;
    return times;
}

static json_t *new_message(const struct stint *stint, const char *type)
{
    return json_pack("{ss sO sf}", "type", type, "id", stint->id, "fraction", stint->fraction);
}

static void send_with_times(const struct stint *stint, json_t *message)
{
    struct times times = stint_times(stint);
    json_t *object = json_object();
    times_to_json(&times, object);
    json_object_set_new(message, "times", object);
    channel_send(stint->workshop->channel, message);
}

static void say_progress(const struct stint *stint, bool checkpointed)
{
    json_t *message = new_message(stint, "progress");
    json_object_set_new(message, "checkpointed", json_boolean(checkpointed));
    send_with_times(stint, message);
}

static void say_prepared(struct stint *stint)
{
    const struct workunit *unit = stint->pair.unit;
    double work =
        (double)workunit_template_count(unit) * workunit_spec(unit)->padded * stint->options->inputs->len;
    json_t *message = new_message(stint, "prepared");
    json_object_set_new(message, "work", json_integer((json_int_t)fmin(work, 0x1p62)));
    json_object_set_new(message, "method", json_string(task_method(stint->pair.task)));
    channel_send(stint->workshop->channel, message);
    stint->prepared = true;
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

static bool is_complete(const struct stint *stint)
{
    return stint->options && stint->pair.index == stint->options->inputs->len;
}

static void say_ended(struct stint *stint)
{
    const GError *error = is_complete(stint) ? NULL : stint->error;
    const char *outcome = error ? outcome_of(error) : is_complete(stint) ? "done" : "stopped";
    json_t *message = new_message(stint, "ended");
    json_object_set_new(message, "outcome", json_string(outcome));
    json_object_set_new(message, "error", channel_text(error ? error->message : NULL));
    json_object_set_new(message, "exit_code", json_integer(exit_code_of(error)));
    json_object_set_new(message, "least_bytes", json_real(stint->pair.least_bytes));
    send_with_times(stint, message);
    stint->ended = true;
}

/* The state machine */

void stint_stop(struct stint *stint)
{
    if (!stint->stopping)
        stint->stop_deadline = clock_now() + STOP_PATIENCE_S;
    stint->stopping = true;
}

/* Takes the error; the first is the one reported. The daemon hears of a failed device before it hears of the
 * tasks, so that it does not send them straight back. */
static void give_up(struct stint *stint, GError *error)
{
    struct workshop *workshop = stint->workshop;
    /* Memory that runs out inside a batch ends the engine too, though the device is not at fault. */
    bool full = error_kind(error) == ERROR_DEVICE_MEMORY && stint->status.state == TASK_FAILED;
    if ((full || error_kind(error) == ERROR_DEVICE) && !workshop->failure) {
        workshop->failure = g_strdup(error->message);
        json_t *reason = channel_text(error->message);
        channel_send(workshop->channel, full ? json_pack("{ss so sb sb}", "type", "refused", "reason", reason,
                                                         "no_memory", true, "miscomputes", false)
                                             : json_pack("{ss so}", "type", "failed", "reason", reason));
        request_review(workshop);
    }
    if (stint->error)
        g_error_free(error);
    else
        stint->error = error;
    stint_stop(stint);
}

void stint_observe(struct stint *stint)
{
    if (!stint->pair.task)
        return;
    stint->status = task_wait(stint->pair.task, 0);
    uint32_t templates = workunit_template_count(stint->pair.unit);
    double part = templates ? (double)stint->status.done / templates : 0;
    stint->fraction = (stint->pair.index + part) / stint->options->inputs->len;
    ledger_note_gpu_time(stint->workshop->ledger, stint->account,
                         stint->earlier.gpu_s + stint->status.times.gpu_s);
}

static void take_pair(struct stint *stint, double now)
{
    stint->pair = stint->handed;
    stint->fraction = fmax(stint->fraction, (double)stint->pair.index / stint->options->inputs->len);
    if (stint->pair.discarded) {
        stint->fraction = (double)stint->pair.index / stint->options->inputs->len;
        stint_stop(stint);
    }
    if (!stint->pair.task)
        return;
    times_add(&stint->earlier, &stint->status.times);
    if (stint->pair_ended > 0)
        stint->earlier.elapsed_s += now - stint->pair_ended;
    stint->saved = workunit_restored_templates(stint->pair.unit);
    stint->settings_changed = true;
    stint_observe(stint);
    if (!stint->prepared && !stint->ended)
        say_prepared(stint);
}

static void end_chore(struct stint *stint, double now)
{
    enum chore chore = stint->chore;
    stint->chore = CHORE_NONE;
    g_clear_pointer(&stint->snapshot, g_bytes_unref);
    if (chore == CHORE_SAVE) {
        stint->saved = stint->saving; /* after a failure too, so that it is not tried for ever */
        stint->last_checkpoint = now;
        if (!stint->chore_error && !stint->stopping)
            say_progress(stint, true);
    } else {
        take_pair(stint, now);
    }
    if (stint->chore_error)
        give_up(stint, g_steal_pointer(&stint->chore_error));
}

static void start_saving(struct stint *stint)
{
    struct times total = workunit_restored_times(stint->pair.unit), times = stint_times(stint);
    times_add(&total, &times);
    stint->snapshot = task_snapshot(stint->pair.task, &total);
    stint->saving = stint->status.done;
    start_chore(stint, CHORE_SAVE);
}

static bool has_unsaved_work(const struct stint *stint)
{
    return stint->pair.task && stint->status.done > stint->saved && stint->options->checkpoint;
}

/* A stop does not wait for loading, nor long for the device: what they hold is released after `ended`. */
static double advance_stopping(struct stint *stint, double now)
{
    if (stint->pair.task) {
        task_hold(stint->pair.task);
        stint_observe(stint);
    }
    bool in_flight = stint->pair.task && stint->status.state == TASK_RUNNING;
    bool patient = now < stint->stop_deadline;
    if (stint->chore == CHORE_SAVE || stint->chore == CHORE_FINISH || stint->chore == CHORE_DISCARD)
        return INFINITY;
    if (stint->pair.task && task_is_tainted(stint->pair.task)) {
        start_chore(stint, CHORE_DISCARD);
        return INFINITY;
    }
    if (patient && (in_flight || stint->chore == CHORE_RELEASE))
        return stint->stop_deadline;
    if (has_unsaved_work(stint)) {
        start_saving(stint);
        return INFINITY;
    }
    if (patient && stint->pair.task) {
        start_chore(stint, CHORE_RELEASE);
        return stint->stop_deadline;
    }
    say_ended(stint);
    return INFINITY;
}

static double advance_running(struct stint *stint, double now)
{
    if (now >= stint->progress_due) {
        say_progress(stint, false);
        stint->progress_due = floor(now / PROGRESS_S + 1.5) * PROGRESS_S; /* all tasks share one wake-up */
    }
    if (stint->chore != CHORE_NONE)
        return stint->progress_due;
    double checkpoint_due = stint->last_checkpoint + stint->workshop->checkpoint_s;
    if (now < checkpoint_due)
        return fmin(stint->progress_due, checkpoint_due);
    if (!has_unsaved_work(stint))
        return fmin(stint->progress_due, now + stint->workshop->checkpoint_s);
    start_saving(stint);
    return stint->progress_due;
}

static void advance_searched(struct stint *stint, double now)
{
    if (stint->pair.index + 1 == stint->options->inputs->len && !stint->said_searched) {
        channel_send(stint->workshop->channel, new_message(stint, "searched"));
        stint->said_searched = true;
    }
    if (stint->chore == CHORE_NONE) {
        stint->pair_ended = now;
        start_chore(stint, CHORE_FINISH);
    }
}

static double advance_pair(struct stint *stint, double now)
{
    if (stint->wanted && stint->settings_changed) {
        if (stint->status.state == TASK_HELD) {
            stint->last_checkpoint = now;
            stint->progress_due = fmax(stint->progress_due, now + PROGRESS_S);
        }
        stint->settings_changed = false;
        task_run(stint->pair.task, &stint->settings);
        stint_observe(stint);
    }
    if (stint->status.state == TASK_RUNNING)
        return advance_running(stint, now);
    if (stint->status.state == TASK_SEARCHED)
        advance_searched(stint, now);
    return INFINITY;
}

double stint_advance(struct stint *stint, double now)
{
    if (stint->chore != CHORE_NONE && atomic_load(&stint->chore_done))
        end_chore(stint, now);
    if (stint->pair.task && stint->status.state == TASK_FAILED && !stint->error)
        give_up(stint, g_error_copy(task_error(stint->pair.task)));

    double next = INFINITY;
    if (!stint->ended) {
        if (is_complete(stint))
            say_ended(stint);
        else if (stint->stopping)
            next = advance_stopping(stint, now);
        else if (stint->pair.task)
            next = advance_pair(stint, now);
        else if (stint->chore == CHORE_NONE)
            start_chore(stint, CHORE_LOAD);
    }
    if (stint->ended && stint->chore == CHORE_NONE && stint->pair.task)
        start_chore(stint, CHORE_RELEASE);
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

struct stint *stint_new(struct workshop *workshop, const json_t *message)
{
    struct stint *stint = g_new0(struct stint, 1);
    stint->workshop = workshop;
    stint->account = ledger_open(workshop->ledger);
    stint->request = json_deep_copy(message);
    stint->id = json_object_get(stint->request, "id");
    stint->dir = text_field(stint->request, "dir");
    const json_t *author = json_object_get(stint->request, "author");
    stint->author = (struct result_author){
        .user_id = (int)json_integer_value(json_object_get(author, "user_id")),
        .host_id = (int)json_integer_value(json_object_get(author, "host_id")),
        .user_name = text_field(author, "user_name"),
        .host_cpid = text_field(author, "host_cpid"),
    };
    GError *error = NULL;
    stint->options = parse_flags(message, &error);
    if (!stint->options)
        give_up(stint, error);
    return stint;
}

void stint_run(struct stint *stint, const json_t *message)
{
    g_free(stint->group);
    stint->group = g_strdup(text_field(message, "group"));
    stint->settings = (struct task_settings){
        .group = stint->group,
        .weight = json_number_value(json_object_get(message, "weight")),
        .sync = g_strcmp0(text_field(message, "sync"), "spin") == 0 ? SYNC_SPIN : SYNC_BLOCK,
    };
    stint->wanted = stint->settings_changed = true;
}

bool stint_is(const struct stint *stint, const json_t *id)
{
    return !stint->ended && json_equal(stint->id, id);
}

bool stint_has_ended(const struct stint *stint)
{
    return stint->ended;
}

bool stint_is_spent(const struct stint *stint)
{
    return stint->ended && stint->chore == CHORE_NONE;
}

void stint_free(struct stint *stint)
{
    ledger_close(stint->workshop->ledger, stint->account);
    g_clear_pointer(&stint->options, options_free);
    g_clear_error(&stint->error);
    json_decref(stint->request);
    g_free(stint->group);
    g_free(stint);
}
