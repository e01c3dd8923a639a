/* What goes into a task's next batch, and what becomes of its hits. The engine's lock is held. */
#include "common/error.h"
#include "workunits/engine/internal.h"

uint32_t flight_templates_done(const struct task *task)
{
    return MIN(task->batches.done, sieve_first_open(task->sieve));
}

bool flight_is_wanted(const struct task *task)
{
    return batches_pending(&task->batches) || sieve_confirms(task->sieve, true);
}

static void read_thresholds(const struct task *task, float thresholds[BACKEND_LEVELS])
{
    task->work.thresholds(task->work.lists, thresholds);
    sieve_raise(task->sieve, thresholds);
}

static void plan_confirming(struct flight *flight)
{
    struct task *task = flight->task;
    double each_s = batches_exact_seconds(&task->batches);
    flight->confirmed = sieve_take(
        task->sieve, (uint32_t)CLAMP(task->batches.turn_s / each_s, 2, BACKEND_BATCH_LIMIT) / 2 * 2);
    flight->batch.kind = BATCH_SEARCH;
    flight->batch.count = flight->confirmed->len;
    flight->batch.orbits = flight->gathered = g_new(struct orbit, flight->batch.count);
    for (uint32_t i = 0; i < flight->batch.count; i++)
        flight->gathered[i] = task->work.orbits[g_array_index(flight->confirmed, uint32_t, i)];
    flight->expected_s = flight->batch.count * each_s;
}

void flight_plan(struct flight *flight, struct task *task)
{
    *flight = (struct flight){.task = task};
    struct batch *batch = &flight->batch;
    read_thresholds(task, batch->thresholds);
    if (sieve_confirms(task->sieve, !batches_pending(&task->batches))) {
        plan_confirming(flight);
        return;
    }
    task->batches.screening =
        task->screens && sieve_screens(task->sieve, task->batches.next_template, batch->thresholds);
    flight->expected_s = batches_next(&task->batches, batch);
    if (batch->kind != BATCH_SETUP)
        batch->orbits = task->work.orbits + batch->first;
    for (uint32_t level = 0; batch->kind == BATCH_SCREEN && level < BACKEND_LEVELS; level++)
        batch->thresholds[level] *= 1 - BACKEND_SCREEN_MARGIN;
}

/* One template that overflows again and again without raising a threshold would run for ever. */
static void check_headway(const struct flight *flight)
{
    struct task *task = flight->task;
    float now[BACKEND_LEVELS];
    read_thresholds(task, now);
    for (unsigned level = 0; level < BACKEND_LEVELS; level++)
        if (now[level] > flight->batch.thresholds[level])
            return;
    uint32_t index = flight->confirmed ? g_array_index(flight->confirmed, uint32_t, 0) : flight->batch.first;
    if (flight->batch.count == 1 && !task->error)
        error_set(&task->error, ERROR_UNSUPPORTED,
                  "%s: template %u gives more equal sums than the %s back end has room for", task->work.name,
                  index + 1, task->engine->backend->name);
}

bool flight_land(const struct flight *flight, const struct outcome *given, double busy_s, GError **error)
{
    struct task *task = flight->task;
    const struct batch *batch = &flight->batch;
    g_autofree struct hit *hits = g_memdup2(given->hits, given->hit_count * sizeof *hits);
    struct outcome outcome = *given;
    outcome.hits = hits;
    outcome.gpu_s = busy_s;
    for (struct hit *hit = hits; hit != hits + outcome.hit_count; hit++) {
        if (hit->level >= BACKEND_LEVELS || hit->template_index - batch->first >= batch->count ||
            !(hit->sum >= 0))
            return error_set(error, ERROR_DEVICE,
                             "the device gave an impossible sum: %g at level %u, template %u", hit->sum,
                             hit->level, hit->template_index);
        if (flight->confirmed)
            hit->template_index = g_array_index(flight->confirmed, uint32_t, hit->template_index);
    }
    if (batch->kind == BATCH_SEARCH && !task->work.enter(task->work.lists, hits, outcome.hit_count, error))
        return false;

    if (flight->confirmed)
        sieve_return(task->sieve, flight->confirmed, outcome.overflowed);
    else
        batches_end(&task->batches, batch, busy_s, outcome.overflowed);
    if (batch->kind != BATCH_SETUP) {
        float thresholds[BACKEND_LEVELS];
        task->work.thresholds(task->work.lists, thresholds);
        sieve_enter(task->sieve, batch, &outcome, thresholds);
    }
    if (batch->kind == BATCH_SEARCH && outcome.overflowed)
        check_headway(flight);
    return true;
}

void flight_clear(struct flight *flight)
{
    g_clear_pointer(&flight->confirmed, g_array_unref);
    g_clear_pointer(&flight->gathered, g_free);
    flight->task->in_flight--;
}
