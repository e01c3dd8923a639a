/* Chooses what of a finished search is checked on the host, and draws the consequences. */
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

void verify_begin(struct search *search, const struct workunit *unit)
{
    search->unverified = is_rechecked(search->engine) && search->work.done < search->work.templates;
    search->whitens_noise = recheck_suits_whitening(workunit_spec(unit));
    search->inherited = workunit_hits(unit);
}

bool verify_is_tainted(const struct search *search)
{
    return search->tainted || (search->engine->miscomputes && search->had_turns);
}

bool search_is_tainted(struct search *search)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&search->engine->lock);
    return verify_is_tainted(search);
}

static bool is_inherited(const struct search *search, const struct hit *hit)
{
    for (unsigned i = 0; i < search->inherited->len; i++) {
        const struct hit *old = &g_array_index(search->inherited, struct hit, i);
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

static GArray *rank(const struct search *search)
{
    g_autoptr(GArray) hits = workunit_hits(search->work.lists);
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
static GArray *choose_hits(const struct search *search, uint32_t samples)
{
    g_autoptr(GArray) suspects = rank(search);
    GArray *chosen = g_array_new(FALSE, FALSE, sizeof(struct hit));
    for (int inherited = 0; inherited < 2; inherited++) {
        for (unsigned i = 0; i < suspects->len; i++) {
            if (is_inherited(search, &g_array_index(suspects, struct suspect, i).hit) == inherited) {
                g_array_append_val(chosen, g_array_index(suspects, struct suspect, i).hit);
                g_array_remove_index(suspects, i);
                break;
            }
        }
    }
    /* The draw that is left over is taken by chance, so that the fastest card too has some. */
    double draws = fmin(search->times.gpu_s / (GPU_S_PER_DRAW * samples), DRAW_LIMIT) + g_random_double();
    for (unsigned left = (unsigned)draws; left > 0 && suspects->len > 0; left--) {
        unsigned i = (unsigned)g_random_int_range(0, (int)MIN(suspects->len, RESULT_SIZE));
        g_array_append_val(chosen, g_array_index(suspects, struct suspect, i).hit);
        g_array_remove_index(suspects, i);
    }
    return chosen;
}

static enum search_verdict judge(const struct search *search, const float *series, GError **error)
{
    const struct job_spec *spec = workunit_spec(search->work.lists);
    struct recheck recheck = {spec, series, tones_moments(spec, series)};
    if (search->whitens_noise && !recheck_whitening(&recheck, error))
        return SEARCH_MISCOMPUTED;
    if (!isfinite(recheck.moments.power))
        return SEARCH_SOUND; /* the input is beyond what a float can square, and nothing can be compared */
    g_autoptr(GArray) hits = choose_hits(search, spec->samples);
    for (unsigned i = 0; i < hits->len; i++) {
        const struct hit *hit = &g_array_index(hits, struct hit, i);
        bool inherited = is_inherited(search, hit);
        if (!recheck_hit(&recheck, hit, &search->work.orbits[hit->template_index], inherited ? NULL : error))
            return inherited ? SEARCH_MISLED : SEARCH_MISCOMPUTED;
    }
    log_debug("%s: %u candidates hold on the processor; the mean power is %.4f", search->work.name, hits->len,
              recheck.moments.power);
    return SEARCH_SOUND;
}

static enum search_verdict read_and_judge(struct search *search, GError **error)
{
    struct engine *engine = search->engine;
    double cpu_before = clock_thread_cpu();
    const float *series = engine->backend->read_series(search->job, error);
    enum search_verdict verdict = series ? judge(search, series, error) : SEARCH_UNCHECKED;
    log_debug("%s: the recheck took %.1f ms of processor time", search->work.name,
              1e3 * (clock_thread_cpu() - cpu_before));
    return verdict;
}

static enum search_verdict verdict_on_device(struct engine *engine, GError **error)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&engine->lock);
    if (engine->miscomputes) {
        error_set(error, ERROR_DEVICE, "it has miscomputed another task");
        return SEARCH_MISCOMPUTED;
    }
    return SEARCH_SOUND;
}

enum search_verdict search_verify(struct search *search, GError **error)
{
    struct engine *engine = search->engine;
    if (!search->unverified)
        return SEARCH_SOUND;
    enum search_verdict verdict = read_and_judge(search, error);
    if (verdict == SEARCH_SOUND)
        verdict = verdict_on_device(engine, error);
    if (verdict == SEARCH_MISLED)
        log_warning("%s: its checkpoint holds a wrong candidate, so it starts from the beginning",
                    search->work.name);

    g_mutex_lock(&engine->lock);
    search->unverified = verdict != SEARCH_SOUND;
    search->tainted = verdict == SEARCH_MISLED || verdict == SEARCH_MISCOMPUTED;
    engine->miscomputes |= verdict == SEARCH_MISCOMPUTED;
    g_mutex_unlock(&engine->lock);
    if (search->tainted)
        workunit_discard_checkpoint(search->work.lists);
    return verdict;
}
