#include "client/scheduler/dispatch.h"

#include <math.h>

#include "client/base/pool.h"
#include "client/base/timer.h"
#include "client/base/values.h"
#include "client/core/runner.h"
#include "client/core/source.h"
#include "client/devices/devices.h"
#include "client/scheduler/fairness.h"
#include "client/scheduler/run_mode.h"
#include "client/scheduler/shortage.h"
#include "client/scheduler/survey.h"
#include "client/scheduler/tuning.h"
#include "client/scheduler/turn_trials.h"
#include "client/sensors/boards.h"
#include "client/sensors/sensors.h"
#include "common/checkpoint_files.h"
#include "common/clock.h"

/* Other programs free device memory without telling us. */
#define MEMORY_LOOK_S 2.0
/* For so long after its checkpoint, a task counts as having nothing to lose. */
#define SAFE_S 1.0

struct room {
    int tasks;
    double until;
};

struct dispatch {
    struct services *services;
    GPtrArray *states; /* of the runners, in the order of their table */
    GPtrArray *placed; /* of struct task, in the order in which they came */
    GHashTable *rooms; /* struct device -> struct room */
    struct tuning *tuning;
    struct turn_trials *turn_trials;
    struct boards *boards;
    struct fairness *fairness;
    struct shortage *shortage;
    struct timer *round;
    double next_round;  /* clock_now() at which a deferral ends */
    double round_began; /* a wait that ends later may have kept tasks out of view */
    bool deciding, shutting_down;
    void (*stopped)(void *data);
    void *stopped_data;
};

/* NULL if this release has no such runner. */
static const struct runner *runner_of(const struct dispatch *dispatch, const struct task *task, void **state)
{
    for (unsigned i = 0; runners_table[i]; i++) {
        if (g_str_equal(runners_table[i]->name, task->runner)) {
            *state = dispatch->states->pdata[i];
            return runners_table[i];
        }
    }
    return NULL;
}

double dispatch_memory(const struct dispatch *dispatch, const struct device *device)
{
    for (unsigned i = 0; i < dispatch->placed->len; i++)
        if (((const struct task *)dispatch->placed->pdata[i])->device == device)
            return device->memory_bytes;
    return survey_memory_alone(device);
}

int dispatch_places(const struct dispatch *dispatch, const struct device *device)
{
    struct setting_scope scope = device_scope(device);
    if (run_mode_of(dispatch->services, device, NULL) == RUN_MODE_DRAIN)
        return 0;
    int places = settings_int(dispatch->services->settings, "tasks_per_gpu", &scope);
    if (!places)
        places = tuning_places(dispatch->tuning, device);
    double smallest = 1;
    for (unsigned i = 0; i < dispatch->placed->len; i++) {
        const struct task *task = dispatch->placed->pdata[i];
        if (task->device == device && task->gpu_share > 0)
            smallest = fmin(smallest, task->gpu_share);
    }
    return MAX(places, (int)(1 / smallest + 1e-6));
}

/* Whether a moment is still to come; if so, a round will be held then. */
static bool is_awaited(struct dispatch *dispatch, double moment)
{
    if (moment <= dispatch->round_began)
        return false;
    dispatch->next_round = fmin(dispatch->next_round, moment);
    return true;
}

static void describe_card(struct dispatch *dispatch, const struct device *device, struct schedule_card *card)
{
    const struct room *room = g_hash_table_lookup(dispatch->rooms, device);
    int places = dispatch_places(dispatch, device);
    card->closed = places ? NULL : "the card is draining";
    card->places = MAX(places, 1);
    card->room = room && is_awaited(dispatch, room->until) ? room->tasks : G_MAXINT;
}

/* What only its runner and the dispatcher know of it. */
static void describe_task(struct dispatch *dispatch, const struct task *task, struct schedule_task *described,
                          const char **barred)
{
    void *state = NULL;
    const struct runner *runner = runner_of(dispatch, task, &state);
    const struct source *source = task->project->source;
    described->preparable = runner && runner->prepare;
    /* A runner that reads ahead also checkpoints when it is told to stop. */
    described->unsaved =
        !described->preparable && task->shared_at > 0 && clock_now() > task->safe_at + SAFE_S;
    described->deferral = is_awaited(dispatch, task->not_before) ? task->deferral : NULL;
    const GPtrArray *devices = devices_all(dispatch->services->devices);
    for (unsigned card = 0; card < devices->len; card++) {
        const struct device *device = devices->pdata[card];
        barred[card] =
            runner ? runner->objection(state, task, device) : "the ready tasks need another release";
        if (!barred[card] && source && source->unsuitable)
            barred[card] = source->unsuitable(task->project->source_state, task, device);
    }
}

static void carry_out(struct dispatch *dispatch, struct task *task, enum task_phase phase,
                      struct device *device)
{
    void *state = NULL;
    const struct runner *runner = runner_of(dispatch, task, &state);
    g_assert(runner);
    if (!task->device) {
        task->device = device;
        task->earlier = task->times;
        g_ptr_array_add(dispatch->placed, task);
    }
    queue_move(dispatch->services->queue, task, phase);
    if (phase == TASK_PREPARED)
        runner->prepare(state, task);
    else if (phase == TASK_RUNNING)
        runner->run(state, task);
    else
        runner->stop(state, task);
}

static void note_outcome(struct task *task, const struct schedule_task *described)
{
    values_replace(&task->waiting, described->waiting);
    if (described->card != SCHEDULE_NO_CARD) {
        task->gpu_share = described->terms[described->card].share;
        task->cpus = described->terms[described->card].cpus;
    }
}

static void review_cards(struct dispatch *dispatch, const struct schedule_card *cards)
{
    const GPtrArray *devices = devices_all(dispatch->services->devices);
    for (unsigned i = 0; i < devices->len; i++) {
        if (cards[i].out_of_memory) {
            sensors_refresh(dispatch->services->sensors);
            is_awaited(dispatch, clock_now() + MEMORY_LOOK_S);
        }
        if (tuning_review(dispatch->tuning, devices->pdata[i], dispatch->placed, cards[i].out_of_memory))
            dispatch_wake(dispatch);
    }
}

static void schedule(struct dispatch *dispatch)
{
    struct queue *queue = dispatch->services->queue;
    const GPtrArray *devices = devices_all(dispatch->services->devices);
    if (!devices->len)
        return;
    g_autoptr(GPtrArray) tasks = g_ptr_array_copy(dispatch->placed, NULL, NULL);
    unsigned depth = MAX(dispatch_capacity(dispatch), 1);
    dispatch->round_began = clock_now();
    g_ptr_array_extend_and_steal(tasks, queue_front(queue, depth));

    struct survey survey;
    survey_take(&survey, dispatch->services, dispatch->tuning, dispatch->fairness, tasks);
    struct schedule *state = &survey.schedule;
    for (unsigned i = 0; i < devices->len; i++)
        describe_card(dispatch, devices->pdata[i], &state->cards[i]);
    for (size_t i = 0; i < tasks->len; i++)
        describe_task(dispatch, tasks->pdata[i], &state->tasks[i], survey.barred + i * devices->len);

    g_autoptr(GArray) decisions = scheduler_decide(state);
    for (unsigned i = 0; i < devices->len; i++) {
        struct device *device = devices->pdata[i];
        values_replace(&device->idle_reason, state->cards[i].idle_reason);
        values_replace(&device->spare_reason, state->cards[i].spare_reason);
    }
    for (unsigned i = 0; i < tasks->len; i++)
        note_outcome(tasks->pdata[i], &state->tasks[i]);
    for (unsigned i = 0; i < decisions->len; i++) {
        struct schedule_decision decision = g_array_index(decisions, struct schedule_decision, i);
        struct task *task = queue_find(queue, decision.task);
        carry_out(dispatch, task, decision.phase, devices->pdata[decision.card]);
        if (decision.phase == TASK_RUNNING && task->cpus > 0)
            dispatch_wake(dispatch); /* the processor's tasks may have to make way */
    }
    review_cards(dispatch, state->cards);
    if (dispatch_capacity(dispatch) > depth)
        dispatch_wake(dispatch); /* small shares have made more places than there were tasks in view */
    survey_clear(&survey);
}

static void tell_if_stopped(struct dispatch *dispatch)
{
    for (unsigned i = 0; runners_table[i]; i++)
        if (runners_table[i]->has_children(dispatch->states->pdata[i]))
            return;
    dispatch->stopped(dispatch->stopped_data);
}

static void on_round(void *data)
{
    struct dispatch *dispatch = data;
    if (dispatch->shutting_down) {
        tell_if_stopped(dispatch);
        return;
    }
    turn_trials_review(dispatch->turn_trials, dispatch->placed);
    for (unsigned i = 0; runners_table[i]; i++)
        runners_table[i]->review(dispatch->states->pdata[i]);
    dispatch->next_round = INFINITY;
    dispatch->deciding = true;
    schedule(dispatch);
    dispatch->deciding = false;
    if (isfinite(dispatch->next_round) && !timer_is_set(dispatch->round))
        timer_set(dispatch->round, dispatch->next_round - clock_now());
}

void dispatch_wake(struct dispatch *dispatch)
{
    if (dispatch)
        timer_set(dispatch->round, 0);
}

static void on_devices(void *data)
{
    dispatch_wake(data);
}

static void remove_checkpoint(void *data)
{
    g_autofree char *path = data;
    checkpoint_files_remove(path);
}

static void on_task(struct task *task, enum task_event event, void *data)
{
    struct dispatch *dispatch = data;
    if ((event == TASK_EVENT_ADDED || event == TASK_EVENT_MOVED) && !dispatch->deciding)
        dispatch_wake(dispatch);
    if (event == TASK_EVENT_RETIRED)
        pool_run(dispatch->services->pool, remove_checkpoint, NULL,
                 task_checkpoint_path(task, dispatch->services->state_dir));
}

void *dispatch_start(struct services *services, GError **error G_GNUC_UNUSED)
{
    struct dispatch *dispatch = g_new(struct dispatch, 1);
    *dispatch = (struct dispatch){.services = services,
                                  .states = g_ptr_array_new(),
                                  .placed = g_ptr_array_new(),
                                  .rooms = g_hash_table_new_full(NULL, NULL, NULL, g_free),
                                  .tuning = tuning_create(services),
                                  .turn_trials = turn_trials_create(services),
                                  .boards = boards_create(),
                                  .fairness = fairness_create(),
                                  .shortage = shortage_create(services->queue),
                                  .round = timer_new(services->base, on_round, dispatch)};
    for (unsigned i = 0; runners_table[i]; i++)
        g_ptr_array_add(dispatch->states, runners_table[i]->open(services));
    queue_observe(services->queue, on_task, dispatch);
    devices_observe(services->devices, on_devices, dispatch);
    services->dispatch = dispatch;
    return dispatch;
}

void dispatch_stop(void *module)
{
    struct dispatch *dispatch = module;
    dispatch->services->dispatch = NULL;
    queue_unobserve(dispatch->services->queue, on_task, dispatch);
    devices_unobserve(dispatch->services->devices, on_devices, dispatch);
    for (unsigned i = 0; runners_table[i]; i++)
        runners_table[i]->close(dispatch->states->pdata[i]);
    /* Left only if a child is stuck in its driver; their times still count. */
    for (unsigned i = 0; i < dispatch->placed->len; i++)
        queue_save(dispatch->services->queue, dispatch->placed->pdata[i]);
    timer_destroy(dispatch->round);
    tuning_destroy(dispatch->tuning);
    turn_trials_destroy(dispatch->turn_trials);
    boards_destroy(dispatch->boards);
    fairness_destroy(dispatch->fairness);
    shortage_destroy(dispatch->shortage);
    g_ptr_array_unref(dispatch->states);
    g_ptr_array_unref(dispatch->placed);
    g_hash_table_unref(dispatch->rooms);
    g_free(dispatch);
}

void dispatch_abort(struct dispatch *dispatch, struct task *task, const char *reason)
{
    if (!task->device) {
        queue_end(dispatch->services->queue, task, TASK_ABORTED, reason);
        return;
    }
    values_replace(&task->abort_reason, reason);
    if (task->phase == TASK_PREPARED || task->phase == TASK_RUNNING)
        carry_out(dispatch, task, TASK_STOPPING, task->device);
}

const GPtrArray *dispatch_tasks(const struct dispatch *dispatch)
{
    return dispatch->placed;
}

unsigned dispatch_capacity(const struct dispatch *dispatch)
{
    const GPtrArray *devices = devices_all(dispatch->services->devices);
    unsigned capacity = 0;
    for (unsigned i = 0; i < devices->len; i++)
        if (!device_obstacle(devices->pdata[i]))
            capacity += 2 * dispatch_places(dispatch, devices->pdata[i]);
    return capacity;
}

struct setting_scope dispatch_scope(const struct task *task, const struct device *device)
{
    struct setting_scope scope = device_scope(device);
    scope.project = task->project->url;
    scope.app = task->app;
    return scope;
}

char *dispatch_group(const struct task *task)
{
    return g_strjoin(" ", task->project->url, task->app, NULL);
}

void dispatch_retune(struct services *services, const struct device *device)
{
    struct dispatch *dispatch = services->dispatch;
    struct tuning *tuning = dispatch ? dispatch->tuning : tuning_create(services);
    tuning_reset(tuning, device);
    if (!dispatch)
        tuning_destroy(tuning);
    dispatch_wake(dispatch);
}

static json_t *describe_device(const struct services *services, const struct device *device)
{
    struct setting_scope scope = device_scope(device);
    int places = settings_int(services->settings, "tasks_per_gpu", &scope), task_count = 0;
    for (unsigned i = 0; services->dispatch && i < services->dispatch->placed->len; i++)
        task_count += ((const struct task *)services->dispatch->placed->pdata[i])->device == device;
    return json_pack("{ss so so si so}", "mode", run_mode_name(run_mode_of(services, device, NULL)),
                     "tasks_per_gpu", places ? json_integer(places) : json_string("auto"), "spare_reason",
                     values_text(device->spare_reason), "task_count", task_count, "turns",
                     services->dispatch ? turn_trials_to_json(services->dispatch->turn_trials, device)
                                        : json_null());
}

void dispatch_describe(const struct services *services, json_t *status)
{
    const struct dispatch *dispatch = services->dispatch;
    const GPtrArray *devices = devices_all(services->devices);
    for (unsigned i = 0; i < devices->len; i++)
        json_object_update_new(json_array_get(json_object_get(status, "devices"), i),
                               describe_device(services, devices->pdata[i]));
    double reserved = 0;
    for (unsigned i = 0; dispatch && i < dispatch->placed->len; i++) {
        const struct task *task = dispatch->placed->pdata[i];
        reserved += task->phase == TASK_RUNNING ? task->cpus : 0;
    }
    json_object_update_new(status,
                           json_pack("{so s{si sf} so}", "orders", run_mode_to_json(services), "cores",
                                     "total", (int)g_get_num_processors(), "reserved", reserved, "tuning",
                                     dispatch ? tuning_to_json(dispatch->tuning) : json_array()));
}

void dispatch_note_progress(struct dispatch *dispatch, struct task *task, double fraction,
                            const struct times *before, bool checkpointed)
{
    struct setting_scope scope = dispatch_scope(task, task->device);
    double seconds = task->times.elapsed_s - before->elapsed_s, gpu_s = task->times.gpu_s - before->gpu_s;
    g_autofree char *group = dispatch_group(task);
    /* Where GPU time cannot be measured, its place stands in for it here, though in no record. */
    fairness_charge(dispatch->fairness, group,
                    (isnan(gpu_s) ? seconds * task->gpu_share : gpu_s) /
                        settings_real(dispatch->services->settings, "weight", &scope));
    if (checkpointed)
        task->safe_at = clock_now();
    if ((seconds > 0 && tuning_feed(dispatch->tuning, task, fraction, seconds)) || checkpointed)
        dispatch_wake(dispatch);
    if (seconds > 0 && turn_trials_feed(dispatch->turn_trials, task, seconds, gpu_s))
        dispatch_wake(dispatch);
}

void dispatch_release(struct dispatch *dispatch, struct task *task)
{
    g_ptr_array_remove(dispatch->placed, task);
    task->device = NULL;
}

int dispatch_limit_room(struct dispatch *dispatch, const struct device *device, double seconds)
{
    struct room *room = g_new0(struct room, 1);
    for (unsigned i = 0; i < dispatch->placed->len; i++)
        room->tasks += ((const struct task *)dispatch->placed->pdata[i])->device == device;
    room->until = clock_now() + (room->tasks ? seconds : DISPATCH_REST_S);
    g_hash_table_replace(dispatch->rooms, (void *)device, room);
    return room->tasks;
}

struct shortage *dispatch_shortage(const struct dispatch *dispatch)
{
    return dispatch->shortage;
}

struct boards *dispatch_boards(const struct dispatch *dispatch)
{
    return dispatch->boards;
}

bool dispatch_takes_turns(const struct dispatch *dispatch, const struct device *device)
{
    return turn_trials_choose(dispatch->turn_trials, device);
}

double dispatch_stop_seconds(const struct dispatch *dispatch)
{
    double longest_s = 0;
    for (unsigned i = 0; runners_table[i]; i++)
        if (runners_table[i]->stop_seconds)
            longest_s = fmax(longest_s, runners_table[i]->stop_seconds(dispatch->states->pdata[i]));
    return longest_s;
}

bool dispatch_is_shutting_down(const struct dispatch *dispatch)
{
    return dispatch->shutting_down;
}

void dispatch_shut_down(struct dispatch *dispatch, void (*stopped)(void *data), void *data)
{
    dispatch->shutting_down = true;
    dispatch->stopped = stopped;
    dispatch->stopped_data = data;
    for (unsigned i = 0; runners_table[i]; i++)
        runners_table[i]->shut_down(dispatch->states->pdata[i]);
    dispatch_wake(dispatch);
}
