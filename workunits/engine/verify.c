/* Chooses what of a searched task is checked on the host, and draws the consequences. */
#include <string.h>

#include "common/clock.h"
#include "common/error.h"
#include "common/log.h"
#include "workunits/engine/internal.h"
#include "workunits/results/chance.h"
#include "workunits/results/recheck.h"
#include "workunits/results/result.h"

/* Beyond the best, one candidate is drawn for each this much GPU time per sample. That keeps the host's time
 * near a hundredth of the device's. */
#define GPU_S_PER_DRAW 4e-7
#define DRAW_LIMIT 16

static bool is_rechecked(const struct engine *engine)
{
    return strcmp(engine->backend->name, "cpu") != 0;
}

void verify_begin(struct task *task, const struct workunit *unit)
{
    task->unverified = is_rechecked(task->engine) && task->work.done < task->work.templates;
    task->whitens_noise = recheck_suits_whitening(workunit_spec(unit));
    task->inherited = workunit_hits(unit);
}

bool verify_is_tainted(const struct task *task)
{
    return task->tainted || (task->engine->miscomputes && task->had_turns);
}

bool task_is_tainted(struct task *task)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&task->engine->lock);
    return verify_is_tainted(task);
}

static bool is_inherited(const struct task *task, const struct hit *hit)
{
    for (unsigned i = 0; i < task->inherited->len; i++) {
        const struct hit *old = &g_array_index(task->inherited, struct hit, i);
        if (old->level == hit->level && old->bin == hit->bin && old->sum == hit->sum)
            return true;
    }
    return false;
}

struct suspect {
    struct hit hit;
    double log_chance;
};

static int by_chance(const void *left, const void *right)
{
    const struct suspect *a = left, *b = right;
    return (a->log_chance > b->log_chance) - (a->log_chance < b->log_chance);
}

static GArray *rank(const struct task *task)
{
    g_autoptr(GArray) hits = workunit_hits(task->work.lists);
    GArray *suspects = g_array_sized_new(FALSE, FALSE, sizeof(struct suspect), hits->len);
    for (unsigned i = 0; i < hits->len; i++) {
        struct suspect suspect = {g_array_index(hits, struct hit, i)};
        suspect.log_chance = chance_log(1U << suspect.hit.level, suspect.hit.sum);
        g_array_append_val(suspects, suspect);
    }
    g_array_sort(suspects, by_chance);
    return suspects;
}

/* The best that this device found, the best that the checkpoint held, and some of the leading others. */
static GArray *choose_hits(const struct task *task, uint32_t samples)
{
    g_autoptr(GArray) suspects = rank(task);
    GArray *chosen = g_array_new(FALSE, FALSE, sizeof(struct hit));
    for (int inherited = 0; inherited < 2; inherited++) {
        for (unsigned i = 0; i < suspects->len; i++) {
            if (is_inherited(task, &g_array_index(suspects, struct suspect, i).hit) == inherited) {
                g_array_append_val(chosen, g_array_index(suspects, struct suspect, i).hit);
                g_array_remove_index(suspects, i);
                break;
            }
        }
    }
    /* The draw that is left over is taken by chance, so that the fastest card too has some. */
    double draws = fmin(task->times.gpu_s / (GPU_S_PER_DRAW * samples), DRAW_LIMIT) + g_random_double();
    for (unsigned left = (unsigned)draws; left > 0 && suspects->len > 0; left--) {
        unsigned i = (unsigned)g_random_int_range(0, (int)MIN(suspects->len, RESULT_SIZE));
        g_array_append_val(chosen, g_array_index(suspects, struct suspect, i).hit);
        g_array_remove_index(suspects, i);
    }
    return chosen;
}

static enum task_verdict judge(const struct task *task, const float *series, GError **error)
{
    const struct job_spec *spec = workunit_spec(task->work.lists);
    struct recheck recheck = {spec, series, tones_moments(spec, series)};
    if (task->whitens_noise && !recheck_whitening(&recheck, error))
        return TASK_MISCOMPUTED;
    if (!isfinite(recheck.moments.power))
        return TASK_SOUND; /* the input is beyond what a float can square, and nothing can be compared */
    g_autoptr(GArray) hits = choose_hits(task, spec->samples);
    for (unsigned i = 0; i < hits->len; i++) {
        const struct hit *hit = &g_array_index(hits, struct hit, i);
        bool inherited = is_inherited(task, hit);
        if (!recheck_hit(&recheck, hit, &task->work.orbits[hit->template_index], inherited ? NULL : error))
            return inherited ? TASK_MISLED : TASK_MISCOMPUTED;
    }
    log_debug("%s: %u candidates hold on the processor; the mean power is %.4f", task->work.name, hits->len,
              recheck.moments.power);
    return TASK_SOUND;
}

/* Fresh pages would cost more than the check itself, so the engine keeps one buffer. */
static GArray *swap_spare(struct engine *engine, GArray *buffer)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&engine->lock);
    GArray *spare = engine->spare_series;
    engine->spare_series = buffer;
    return spare;
}

static enum task_verdict read_and_judge(struct task *task, GError **error)
{
    struct engine *engine = task->engine;
    double cpu_before = clock_thread_cpu();
    GArray *buffer = swap_spare(engine, NULL);
    buffer = g_array_set_size(buffer ? buffer : g_array_new(FALSE, FALSE, sizeof(float)),
                              workunit_spec(task->work.lists)->samples);
    float *series = (void *)buffer->data;
    enum task_verdict verdict =
        engine->backend->read_series(task->job, series, error) ? judge(task, series, error) : TASK_UNCHECKED;
    g_autoptr(GArray) surplus G_GNUC_UNUSED = swap_spare(engine, buffer);
    log_debug("%s: the recheck took %.1f ms of processor time", task->work.name,
              1e3 * (clock_thread_cpu() - cpu_before));
    return verdict;
}

static enum task_verdict verdict_on_device(struct engine *engine, GError **error)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&engine->lock);
    if (engine->miscomputes) {
        error_set(error, ERROR_DEVICE, "it has miscomputed another task");
        return TASK_MISCOMPUTED;
    }
    return TASK_SOUND;
}

enum task_verdict task_verify(struct task *task, GError **error)
{
    struct engine *engine = task->engine;
    if (!task->unverified)
        return TASK_SOUND;
    enum task_verdict verdict = read_and_judge(task, error);
    if (verdict == TASK_SOUND)
        verdict = verdict_on_device(engine, error);
    if (verdict == TASK_MISLED)
        log_warning("%s: its checkpoint holds a wrong candidate, so it starts from the beginning",
                    task->work.name);

    g_mutex_lock(&engine->lock);
    task->unverified = verdict != TASK_SOUND;
    task->tainted = verdict == TASK_MISLED || verdict == TASK_MISCOMPUTED;
    engine->miscomputes |= verdict == TASK_MISCOMPUTED;
    g_mutex_unlock(&engine->lock);
    if (task->tainted)
        workunit_discard_checkpoint(task->work.lists);
    return verdict;
}
