#include <math.h>

#include "common/clock.h"
#include "workunits/engine/internal.h"

static struct costs *costs_for(struct engine *engine, uint32_t padded)
{
    struct costs *costs = g_hash_table_lookup(engine->costs, GUINT_TO_POINTER(padded));
    if (!costs) {
        costs = g_new0(struct costs, 1);
        g_hash_table_insert(engine->costs, GUINT_TO_POINTER(padded), costs);
    }
    return costs;
}

struct task *task_new_for(struct engine *engine, const struct work *work, GError **error)
{
    double start = clock_now();
    struct job *job = engine->backend->job_create(engine->device, work->spec, error);
    if (!job)
        return NULL;
    struct task *task = g_new0(struct task, 1);
    task->engine = engine;
    task->work = *work;
    task->job = job;
    task->sieve = sieve_new(work->wants_all);
    task->screens = engine->backend->job_screens && engine->backend->job_screens(job);
    task->times.energy_j = NAN;
    g_cond_init(&task->settled);
    if (engine->trace)
        task->track = trace_task(engine->trace, work->name, start, clock_now());

    g_mutex_lock(&engine->lock);
    task->shared_costs = costs_for(engine, work->spec->padded);
    task->batches =
        batches_begin(engine->backend->job_setup_steps(job), work->templates, work->done, task->shared_costs);
    g_mutex_unlock(&engine->lock);
    return task;
}

static void unit_thresholds(void *unit, float thresholds[BACKEND_LEVELS])
{
    workunit_thresholds(unit, thresholds);
}

static bool unit_enter(void *unit, const struct hit *hits, uint32_t count, GError **error)
{
    return workunit_enter(unit, hits, count, error);
}

struct task *task_new(struct engine *engine, struct workunit *unit, GError **error)
{
    struct work work = {
        .name = workunit_name(unit),
        .spec = workunit_spec(unit),
        .orbits = workunit_orbits(unit),
        .templates = workunit_template_count(unit),
        .done = workunit_restored_templates(unit),
        .lists = unit,
        .thresholds = unit_thresholds,
        .enter = unit_enter,
    };
    if (!workunit_fits(unit, engine_device(engine), error))
        return NULL;
    struct task *task = task_new_for(engine, &work, error);
    if (!task) {
        workunit_explain(unit, error);
        return NULL;
    }
    verify_begin(task, unit);
    workunit_drop_series(unit);
    return task;
}

void task_free(struct task *task)
{
    struct engine *engine = task->engine;
    task_hold(task);
    task_wait(task, INFINITY);

    g_mutex_lock(&engine->lock);
    bool usable = !engine->failure;
    if (engine->in_setup == task) {
        engine->in_setup = NULL;
        g_cond_signal(&engine->wake);
    }
    g_mutex_unlock(&engine->lock);

    if (usable) /* a failed device may only be closed */
        engine->backend->job_destroy(task->job);
    sieve_free(task->sieve);
    g_clear_pointer(&task->inherited, g_array_unref);
    g_clear_error(&task->error);
    g_cond_clear(&task->settled);
    g_free(task);
}

void task_set_notice(struct task *task, void (*notice)(void *context), void *context)
{
    task->notice = notice;
    task->notice_context = context;
}

static void admit(struct engine *engine, struct task *task)
{
    task->state = TASK_RUNNING;
    task->admitted = clock_now();
    if (engine->running->len == 0)
        engine->wanted_since = task->admitted;
    g_ptr_array_add(engine->running, task);
    /* It may have been prepared long ago, before anything was known of its length. */
    if (task->batches.next_step == 0)
        task->batches = batches_begin(task->batches.steps, task->batches.templates, task->batches.done,
                                      task->shared_costs);
    task->batches.turn_s = engine->turn_s;
}

void task_run(struct task *task, const struct task_settings *settings)
{
    struct engine *engine = task->engine;
    g_mutex_lock(&engine->lock);
    if (task->state == TASK_HELD)
        admit(engine, task);
    if (task->state == TASK_RUNNING) {
        task->holding = false;
        task->sync = settings->sync;
        turns_join(engine->turns, &task->seat, settings->group ? settings->group : "",
                   settings->weight > 0 ? settings->weight : 1);
        engine_settle(engine, task);
        g_cond_signal(&engine->wake);
    }
    g_mutex_unlock(&engine->lock);
}

void task_hold(struct task *task)
{
    g_mutex_lock(&task->engine->lock);
    task->holding = true;
    engine_settle(task->engine, task);
    g_mutex_unlock(&task->engine->lock);
}

static struct task_status read_status(const struct task *task)
{
    struct task_status status = {
        .state = task->state, .done = flight_templates_done(task), .times = task->times};
    struct times *times = &status.times;
    if (task->state == TASK_RUNNING)
        times->elapsed_s += clock_now() - task->admitted;
    /* The device's clock and ours differ a little. */
    if (isfinite(times->wait_s))
        times->wait_s = fmax(0, fmin(times->wait_s, times->elapsed_s - times->gpu_s));
    return status;
}

struct task_status task_wait(struct task *task, double seconds)
{
    GMutex *lock = &task->engine->lock;
    gint64 deadline = g_get_monotonic_time() + (gint64)(fmin(seconds, 1e9) * G_USEC_PER_SEC);
    g_mutex_lock(lock);
    while (seconds > 0 && task->state == TASK_RUNNING && g_cond_wait_until(&task->settled, lock, deadline))
        continue;
    struct task_status status = read_status(task);
    g_mutex_unlock(lock);
    return status;
}

GBytes *task_snapshot(struct task *task, const struct times *times)
{
    g_mutex_lock(&task->engine->lock);
    /* One template is left open until the check, so that whoever goes on makes the series and checks. */
    uint32_t done = MIN(flight_templates_done(task), task->work.templates - task->unverified);
    GBytes *snapshot = verify_is_tainted(task) ? workunit_blank_snapshot(task->work.lists, times)
                                               : workunit_snapshot(task->work.lists, done, times);
    g_mutex_unlock(&task->engine->lock);
    return snapshot;
}

const GError *task_error(const struct task *task)
{
    return task->error ? task->error : task->engine->failure;
}

const char *task_method(const struct task *task)
{
    return task->screens ? "screened" : task->engine->backend->job_method(task->job);
}
