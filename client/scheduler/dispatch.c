#include "client/scheduler/dispatch.h"

#include <math.h>

#include "client/core/pool.h"
#include "client/core/timer.h"
#include "client/core/values.h"
#include "client/devices/devices.h"
#include "client/runners/runner.h"
#include "client/scheduler/scheduler.h"
#include "client/sources/source.h"
#include "common/clock.h"

#define REST_S 1.0

struct room {
    int tasks;
    double until;
};

struct dispatch {
    struct services *services;
    GPtrArray *states; /* of the runners, in the order of their table */
    GPtrArray *held;   /* of struct task, in the order in which they came */
    GHashTable *rooms; /* struct device -> struct room */
    struct timer *round;
    double next_round; /* clock_now() at which a deferral ends */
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

int dispatch_places(const struct dispatch *dispatch, const struct device *device)
{
    struct setting_scope scope = device_scope(device);
    return settings_int(dispatch->services->settings, "tasks_per_gpu", &scope);
}

/* Whether a moment is still to come; if so, a round will be held then. */
static bool is_awaited(struct dispatch *dispatch, double moment)
{
    if (moment <= clock_now())
        return false;
    dispatch->next_round = fmin(dispatch->next_round, moment);
    return true;
}

static struct schedule_card describe_card(struct dispatch *dispatch, const struct device *device)
{
    const struct room *room = g_hash_table_lookup(dispatch->rooms, device);
    return (struct schedule_card){.obstacle = device_obstacle(device),
                                  .places = dispatch_places(dispatch, device),
                                  .room = room && is_awaited(dispatch, room->until) ? room->tasks : G_MAXINT,
                                  .memory_bytes = device->memory_bytes,
                                  .slow = device->is_cpu};
}

static struct schedule_task describe_task(struct dispatch *dispatch, const struct task *task,
                                          const char **barred)
{
    void *state = NULL;
    const struct runner *runner = runner_of(dispatch, task, &state);
    struct schedule_task described = {
        .id = task->id,
        .phase = task->phase,
        .card = SCHEDULE_NO_CARD,
        .home = SCHEDULE_NO_CARD,
        .local = g_str_equal(task->project->url, PROJECT_LOCAL),
        .alone = task->alone,
        .preparable = runner && runner->prepare,
        .suspended = task->suspended || task->project->suspended,
        .at_risk = task->at_risk,
        .priority = task->project->priority,
        .deadline = task->deadline,
        .remaining_s = task->fraction > 0 ? task->times.elapsed_s * (1 / task->fraction - 1) : 0,
        .memory_bytes = task->memory_bytes,
        .deferral = is_awaited(dispatch, task->not_before) ? task->deferral : NULL,
        .barred = barred,
    };
    const GPtrArray *devices = devices_all(dispatch->services->devices);
    for (int card = 0; card < (int)devices->len; card++) {
        const struct device *device = devices->pdata[card];
        if (device == task->device)
            described.card = card;
        if (g_strcmp0(device->id, task->device_id) == 0)
            described.home = card;
        barred[card] =
            runner ? runner->objection(state, task, device) : "the ready tasks need another release";
        const struct source *source = task->project->source;
        if (!barred[card] && source && source->unsuitable)
            barred[card] = source->unsuitable(task->project->source_state, task, device);
    }
    return described;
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
        g_ptr_array_add(dispatch->held, task);
    }
    queue_move(dispatch->services->queue, task, phase);
    if (phase == TASK_PREPARED)
        runner->prepare(state, task);
    else if (phase == TASK_RUNNING)
        runner->run(state, task);
    else
        runner->stop(state, task);
}

static void schedule(struct dispatch *dispatch)
{
    struct queue *queue = dispatch->services->queue;
    const GPtrArray *devices = devices_all(dispatch->services->devices);
    if (!devices->len)
        return;
    g_autoptr(GPtrArray) tasks = g_ptr_array_copy(dispatch->held, NULL, NULL);
    g_ptr_array_extend_and_steal(tasks, queue_front(queue, dispatch_capacity(dispatch)));

    g_autofree struct schedule_card *cards = g_new(struct schedule_card, devices->len);
    g_autofree struct schedule_task *described = g_new(struct schedule_task, tasks->len + 1);
    g_autofree const char **barred = g_new(const char *, (size_t)tasks->len * devices->len + 1);
    for (unsigned i = 0; i < devices->len; i++)
        cards[i] = describe_card(dispatch, devices->pdata[i]);
    for (size_t i = 0; i < tasks->len; i++)
        described[i] = describe_task(dispatch, tasks->pdata[i], barred + i * devices->len);

    struct schedule state = {clock_wall(), cards, (int)devices->len, described, (int)tasks->len};
    g_autoptr(GArray) decisions = scheduler_decide(&state);
    for (unsigned i = 0; i < devices->len; i++)
        values_replace(&((struct device *)devices->pdata[i])->idle_reason, cards[i].idle_reason);
    for (unsigned i = 0; i < decisions->len; i++) {
        struct schedule_decision decision = g_array_index(decisions, struct schedule_decision, i);
        carry_out(dispatch, queue_find(queue, decision.task), decision.phase, devices->pdata[decision.card]);
    }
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

static void on_task(struct task *task, enum task_event event, void *data)
{
    struct dispatch *dispatch = data;
    if ((event == TASK_EVENT_ADDED || event == TASK_EVENT_MOVED) && !dispatch->deciding)
        dispatch_wake(dispatch);
    if (event == TASK_EVENT_RETIRED) {
        g_autofree char *checkpoint = task_checkpoint_path(task, dispatch->services->state_dir);
        pool_remove(dispatch->services->pool, checkpoint);
    }
}

struct dispatch *dispatch_create(struct services *services)
{
    struct dispatch *dispatch = g_new(struct dispatch, 1);
    *dispatch = (struct dispatch){.services = services,
                                  .states = g_ptr_array_new(),
                                  .held = g_ptr_array_new(),
                                  .rooms = g_hash_table_new_full(NULL, NULL, NULL, g_free),
                                  .round = timer_new(services->base, on_round, dispatch)};
    for (unsigned i = 0; runners_table[i]; i++)
        g_ptr_array_add(dispatch->states, runners_table[i]->open(services));
    queue_observe(services->queue, on_task, dispatch);
    devices_observe(services->devices, on_devices, dispatch);
    return dispatch;
}

void dispatch_destroy(struct dispatch *dispatch)
{
    queue_unobserve(dispatch->services->queue, on_task, dispatch);
    devices_unobserve(dispatch->services->devices, on_devices, dispatch);
    for (unsigned i = 0; runners_table[i]; i++)
        runners_table[i]->close(dispatch->states->pdata[i]);
    /* Left only if a child is stuck in its driver; their times still count. */
    for (unsigned i = 0; i < dispatch->held->len; i++)
        queue_save(dispatch->services->queue, dispatch->held->pdata[i]);
    timer_destroy(dispatch->round);
    g_ptr_array_unref(dispatch->states);
    g_ptr_array_unref(dispatch->held);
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
    return dispatch->held;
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

void dispatch_release(struct dispatch *dispatch, struct task *task)
{
    g_ptr_array_remove(dispatch->held, task);
    task->device = NULL;
}

int dispatch_limit_room(struct dispatch *dispatch, const struct device *device, double seconds)
{
    struct room *room = g_new0(struct room, 1);
    for (unsigned i = 0; i < dispatch->held->len; i++)
        room->tasks += ((const struct task *)dispatch->held->pdata[i])->device == device;
    room->until = clock_now() + (room->tasks ? seconds : REST_S);
    g_hash_table_replace(dispatch->rooms, (void *)device, room);
    return room->tasks;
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
