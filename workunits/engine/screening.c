#include "workunits/engine/screening.h"

#include <math.h>
#include <stdlib.h>

#include "common/error.h"
#include "workunits/engine/contenders.h"
#include "workunits/results/chance.h"
#include "workunits/results/result.h"
#include "workunits/results/toplist.h"

/* GPU time for which contenders may wait. A checkpoint cannot claim them, so a stop loses this much. */
#define LONGEST_WAIT_S 0.5
/* The screen's margin is relative, and holds for sums well above the noise's mean of 1. */
#define LEAST_THRESHOLD 8
/* The official ranking is odd where chances underflow, under -708, so the cut stays clear of there. */
#define LEAST_LOG_CHANCE (-680)
#define HITS_WANTED 1000 /* of a level in a batch: half of what a GPU has room for */

/* In templates. */
#define LEAST_PAUSE 64
#define LEAST_ROOM 16    /* smaller batches save nothing against float32 */
#define FAIR_SAMPLE 1024 /* by then, noise has overtaken most of its early contenders */

struct screening {
    struct toplist least[BACKEND_LEVELS]; /* what each bin's best sum is at least */
    struct toplist exact[BACKEND_LEVELS];
    float notable[BACKEND_LEVELS], cut[BACKEND_LEVELS], brightest;
    struct contenders *contenders;
    bool wants_all;
    uint32_t done, screen_from, room, take_limit, unranked;
    uint32_t owed_until; /* exact sums of templates under this have found no room, and will come again */

    /* Since `done` last moved. */
    uint32_t screened;
    double waited_s;
};

struct screening *screening_new(bool wants_all, const float notable[BACKEND_LEVELS], uint32_t done)
{
    struct screening *screening = g_new0(struct screening, 1);
    screening->contenders = contenders_new();
    screening->room = screening->take_limit = BACKEND_BATCH_LIMIT;
    screening->wants_all = wants_all;
    screening->done = done;
    for (uint32_t level = 0; level < BACKEND_LEVELS; level++)
        screening->notable[level] = screening->least[level].notable = screening->exact[level].notable =
            notable[level];
    return screening;
}

void screening_free(struct screening *screening)
{
    contenders_free(screening->contenders);
    g_free(screening);
}

void screening_narrow(struct screening *screening)
{
    for (uint32_t level = 0; level < BACKEND_LEVELS; level++) {
        toplist_narrow(&screening->least[level]);
        toplist_narrow(&screening->exact[level]);
    }
}

void screening_raise(const struct screening *screening, float thresholds[BACKEND_LEVELS])
{
    for (uint32_t level = 0; level < BACKEND_LEVELS; level++)
        thresholds[level] = fmaxf(thresholds[level], screening->cut[level]);
}

uint32_t screening_room(const struct screening *screening, uint32_t first,
                        const float thresholds[BACKEND_LEVELS])
{
    return first >= screening->screen_from && thresholds[0] >= LEAST_THRESHOLD ? screening->room : 0;
}

float screening_brightest(const struct screening *screening)
{
    return screening->brightest;
}

struct ranked_bin {
    double log_chance;
    uint32_t bin;
};

static int by_chance(const void *left, const void *right)
{
    const struct ranked_bin *a = left, *b = right;
    return (a->log_chance > b->log_chance) - (a->log_chance < b->log_chance);
}

/* That of the last bin that the result would hold, or 0 while it has room. */
static double last_log_chance(const struct screening *screening)
{
    struct ranked_bin all[BACKEND_LEVELS * TOPLIST_SIZE];
    uint32_t total = 0;
    for (uint32_t level = 0; level < BACKEND_LEVELS; level++) {
        const struct toplist *list = &screening->least[level];
        for (const struct hit *hit = list->entries; hit < list->entries + MIN(list->count, TOPLIST_SIZE);
             hit++)
            all[total++] = (struct ranked_bin){chance_log(1U << level, hit->sum), hit->bin};
    }
    qsort(all, total, sizeof *all, by_chance);
    g_autoptr(GHashTable) bins = g_hash_table_new(NULL, NULL);
    for (uint32_t i = 0; i < total; i++) {
        g_hash_table_add(bins, GUINT_TO_POINTER(all[i].bin));
        if (g_hash_table_size(bins) == RESULT_SIZE)
            return all[i].log_chance;
    }
    return 0;
}

static void raise_cut(struct screening *screening)
{
    screening->unranked = 0;
    /* A little more, for ties and rounding. */
    double log_chance = fmax(last_log_chance(screening) + 0.01, LEAST_LOG_CHANCE);
    for (uint32_t level = 0; level < BACKEND_LEVELS; level++) {
        float common = log_chance < 0 ? chance_log_threshold(1U << level, log_chance) : 0;
        if (screening->notable[level] > 0)
            common = fminf(common, screening->notable[level]);
        screening->cut[level] =
            fmaxf(screening->cut[level], fmaxf(common, toplist_threshold(&screening->least[level])));
    }
}

/* What a sum must pass: the thresholds, and the best of its bin in one of these lists. */
struct bar {
    const struct toplist *lists;
    float thresholds[BACKEND_LEVELS];
};

static struct bar bar_of(const struct screening *screening, const struct toplist *lists,
                         const float *thresholds)
{
    struct bar bar = {lists};
    for (uint32_t level = 0; level < BACKEND_LEVELS; level++)
        bar.thresholds[level] = fmaxf(thresholds[level], screening->cut[level]);
    return bar;
}

/* Or 0. */
static float best_of_bin(const struct toplist *lists, const struct hit *hit)
{
    const struct toplist *list = &lists[hit->level];
    for (const struct hit *best = list->entries; best < list->entries + list->count; best++) {
        if (best->bin == hit->bin)
            return best->sum;
    }
    return 0;
}

static bool can_matter(const struct hit *upper, const void *context)
{
    const struct bar *bar = context;
    return upper->sum > bar->thresholds[upper->level] && upper->sum >= best_of_bin(bar->lists, upper);
}

/* Returns how many of its templates are doubtful. Nothing that those show is a bound. */
static uint32_t enter_brackets(struct screening *screening, const struct batch *batch,
                               const struct outcome *outcome)
{
    g_autofree bool *doubtful = g_new0(bool, batch->count);
    g_autofree struct hit *uppers = g_memdup2(outcome->hits, outcome->hit_count * sizeof *uppers);
    uint32_t doubts = 0;
    for (uint32_t i = 0; i < outcome->hit_count; i++) {
        uppers[i].sum /= 1 - outcome->margins[i];
        if (isinf(uppers[i].sum) && !doubtful[uppers[i].template_index - batch->first]) {
            doubtful[uppers[i].template_index - batch->first] = true;
            doubts++;
        }
    }
    contenders_add(screening->contenders, uppers, outcome->hit_count);
    for (uint32_t i = 0; i < outcome->hit_count; i++) {
        struct hit lower = outcome->hits[i];
        lower.sum /= 1 + outcome->margins[i];
        if (!doubtful[lower.template_index - batch->first])
            toplist_enter(&screening->least[lower.level], &lower);
    }
    screening->screened += batch->count;
    return doubts;
}

static void enter_exact(struct screening *screening, const struct outcome *outcome)
{
    for (const struct hit *hit = outcome->hits; hit != outcome->hits + outcome->hit_count; hit++) {
        toplist_enter(&screening->exact[hit->level], hit);
        toplist_enter(&screening->least[hit->level], hit);
    }
}

/* The screen lists a bright signal's sums anew for every template, so its batches must suit their number. */
static uint32_t room_after(const struct batch *batch, const struct outcome *outcome)
{
    if (outcome->overflowed)
        return batch->count / 4;
    uint32_t counts[BACKEND_LEVELS] = {0}, most = 1;
    for (const struct hit *hit = outcome->hits; hit != outcome->hits + outcome->hit_count; hit++) {
        counts[hit->level] += !isinf(hit->sum);
        most = MAX(most, counts[hit->level]);
    }
    return batch->count * HITS_WANTED / most;
}

/* Where most templates must be searched twice, the screen only costs. It gets another try later. */
static void pace_screen(struct screening *screening, const struct batch *batch, const struct outcome *outcome,
                        uint32_t doubts)
{
    uint32_t room = room_after(batch, outcome);
    bool is_fair = screening->waited_s >= LONGEST_WAIT_S || screening->screened >= FAIR_SAMPLE;
    if (room < LEAST_ROOM / 2 || 2 * doubts > batch->count ||
        (is_fair && 2 * contenders_count(screening->contenders) > screening->screened))
        screening->screen_from = 2 * (batch->first + batch->count) + LEAST_PAUSE;
    screening->room = CLAMP(room, LEAST_ROOM, BACKEND_BATCH_LIMIT);
}

void screening_enter(struct screening *screening, const struct batch *batch, const struct outcome *outcome,
                     const float thresholds[BACKEND_LEVELS])
{
    for (const struct hit *hit = outcome->hits; hit != outcome->hits + outcome->hit_count; hit++)
        screening->brightest = fmaxf(screening->brightest, isinf(hit->sum) ? 0 : hit->sum);
    uint32_t doubts = 0;
    if (batch->kind == BATCH_SEARCH)
        enter_exact(screening, outcome);
    else if (!outcome->overflowed) /* or its templates could not be checked */
        doubts = enter_brackets(screening, batch, outcome);
    screening->waited_s += outcome->gpu_s;

    /* A few more hits hardly move the cut, and ranking them all costs more than anything else here. */
    screening->unranked += outcome->hit_count;
    bool confirms = batch->kind == BATCH_SEARCH && contenders_are_waiting(screening->contenders);
    if (!screening->wants_all && (screening->unranked >= RESULT_SIZE / 2 || outcome->overflowed || confirms))
        raise_cut(screening);
    struct bar bar = bar_of(screening, screening->least, thresholds);
    contenders_prune(screening->contenders, can_matter, &bar);
    if (batch->kind == BATCH_SCREEN)
        pace_screen(screening, batch, outcome, doubts);
    else if (outcome->overflowed)
        screening->owed_until = MAX(screening->owed_until, batch->first + batch->count);
}

bool screening_confirms(const struct screening *screening, bool nothing_else)
{
    return (nothing_else || screening->waited_s >= LONGEST_WAIT_S) &&
           contenders_are_waiting(screening->contenders);
}

GArray *screening_take(struct screening *screening, uint32_t most)
{
    return contenders_take(screening->contenders, MIN(most, screening->take_limit));
}

bool screening_return(struct screening *screening, const GArray *templates, const struct outcome *outcome,
                      GError **error)
{
    /* Thresholds only rise, so the screen must have listed whatever passes them now, unless it was beaten. */
    for (const struct hit *hit = outcome->hits; hit != outcome->hits + outcome->hit_count; hit++) {
        bool beaten = hit->sum < best_of_bin(screening->exact, hit) ||
                      hit->sum < toplist_threshold(&screening->exact[hit->level]);
        if (!beaten && !contenders_foresaw(screening->contenders, hit))
            return error_set(error, ERROR_VALUE,
                             "the screen put a sum of %.2f in bin %u of template %u too low", hit->sum,
                             hit->bin, hit->template_index + 1);
    }
    contenders_return(screening->contenders, templates, outcome->overflowed);
    screening->take_limit = outcome->overflowed ? MAX(templates->len / 4, 1)
                                                : MIN(2 * screening->take_limit, BACKEND_BATCH_LIMIT);
    return true;
}

/* Or NULL. A back end may leave a sum out for a larger one in its bin, so any template's will do. */
static const struct hit *find_unfounded(const struct screening *screening, const float *thresholds)
{
    struct bar bar = bar_of(screening, screening->exact, thresholds);
    for (uint32_t level = 0; level < BACKEND_LEVELS; level++) {
        const struct toplist *list = &screening->least[level];
        float last = nextafterf(toplist_threshold(&screening->exact[level]), INFINITY);
        for (const struct hit *lower = list->entries; lower < list->entries + list->count; lower++) {
            if (lower->sum > fmaxf(bar.thresholds[level], last) && lower->sum > best_of_bin(bar.lists, lower))
                return lower;
        }
    }
    return NULL;
}

bool screening_settle(struct screening *screening, uint32_t passed, const float thresholds[BACKEND_LEVELS],
                      GError **error)
{
    if (contenders_count(screening->contenders) > 0)
        return true;
    const struct hit *lower = screening->screened ? find_unfounded(screening, thresholds) : NULL;
    if (lower)
        return passed < screening->owed_until ||
               error_set(error, ERROR_VALUE,
                         "the screen put the sum in bin %u of template %u too high, above %.2f", lower->bin,
                         lower->template_index + 1, lower->sum);
    screening->done = passed;
    screening->waited_s = screening->screened = 0;
    return true;
}

uint32_t screening_done(const struct screening *screening)
{
    return screening->done;
}
