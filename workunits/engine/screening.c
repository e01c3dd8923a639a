#include "workunits/engine/screening.h"

#include <math.h>
#include <stdlib.h>

#include "common/error.h"
#include "workunits/results/chance.h"
#include "workunits/results/result.h"
#include "workunits/results/toplist.h"

/* GPU time for which contenders may wait. A checkpoint cannot claim them, so a stop loses this much. */
#define LONGEST_WAIT_S 0.5
/* The screen's margin is relative, and holds for sums well above the noise's mean of 1. */
#define LEAST_THRESHOLD 8
/* The official ranking is odd where chances underflow, so the cut stays far from there. */
#define LEAST_CHANCE 1e-30
#define LEAST_PAUSE 64 /* templates */

/* A screened sum of a template that is still open. */
struct contender {
    struct hit hit; /* with the upper end as its sum */
    float lower;
    bool given;
    bool overtaken; /* it cannot matter, and is kept only for the check */
};

struct screening {
    struct toplist least[BACKEND_LEVELS]; /* what each bin's best sum is at least */
    struct toplist exact[BACKEND_LEVELS];
    bool exact_overflowed; /* so a sum may have been left out for a larger one that is yet to come */
    float cut[BACKEND_LEVELS];
    GArray *contenders; /* by template */
    double waited_s;
    bool wants_all;
    uint32_t screened, screen_from, take_limit, unranked;
};

struct screening *screening_new(bool wants_all, const float notable[BACKEND_LEVELS])
{
    struct screening *screening = g_new0(struct screening, 1);
    screening->contenders = g_array_new(FALSE, FALSE, sizeof(struct contender));
    screening->take_limit = BACKEND_BATCH_LIMIT;
    screening->wants_all = wants_all;
    for (uint32_t level = 0; level < BACKEND_LEVELS; level++)
        screening->least[level].notable = screening->exact[level].notable = notable[level];
    return screening;
}

void screening_free(struct screening *screening)
{
    g_array_unref(screening->contenders);
    g_free(screening);
}

void screening_raise(const struct screening *screening, float thresholds[BACKEND_LEVELS])
{
    for (uint32_t level = 0; level < BACKEND_LEVELS; level++)
        thresholds[level] = fmaxf(thresholds[level], screening->cut[level]);
}

bool screening_screens(const struct screening *screening, uint32_t first,
                       const float thresholds[BACKEND_LEVELS])
{
    return first >= screening->screen_from && thresholds[0] >= LEAST_THRESHOLD;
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

/* The chance of the last bin that the result would hold, or 1 while it has room. */
static double last_chance(const struct screening *screening)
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
            return exp(all[i].log_chance);
    }
    return 1;
}

static void raise_cut(struct screening *screening)
{
    screening->unranked = 0;
    double chance =
        fmax(1.01 * last_chance(screening), LEAST_CHANCE); /* a little more, for ties and rounding */
    for (uint32_t level = 0; level < BACKEND_LEVELS; level++) {
        float common = chance < 1 ? chance_threshold(1U << level, (float)chance) : 0;
        if (screening->least[level].notable > 0)
            common = fminf(common, screening->least[level].notable);
        screening->cut[level] =
            fmaxf(screening->cut[level], fmaxf(common, toplist_threshold(&screening->least[level])));
    }
}

static bool can_matter(const struct screening *screening, const struct hit *hit, const float *thresholds)
{
    const struct toplist *list = &screening->least[hit->level];
    if (hit->sum <= fmaxf(thresholds[hit->level], screening->cut[hit->level]))
        return false;
    for (const struct hit *better = list->entries; better < list->entries + list->count; better++) {
        if (better->bin == hit->bin)
            return better->sum <= hit->sum;
    }
    return true;
}

static int by_template(const void *left, const void *right)
{
    const struct contender *a = left, *b = right;
    return (a->hit.template_index > b->hit.template_index) - (a->hit.template_index < b->hit.template_index);
}

/* Returns how many templates are left. */
static uint32_t prune(struct screening *screening, const float *thresholds)
{
    g_array_sort(screening->contenders, by_template);
    struct contender *all = (struct contender *)screening->contenders->data;
    uint32_t kept = 0, templates = 0;
    for (uint32_t first = 0, end = 0; first < screening->contenders->len; first = end) {
        bool open = false;
        for (; end < screening->contenders->len && by_template(&all[first], &all[end]) == 0; end++) {
            all[end].overtaken = all[end].overtaken || !can_matter(screening, &all[end].hit, thresholds);
            open |= all[end].given || !all[end].overtaken;
        }
        templates += open;
        while (open && first < end)
            all[kept++] = all[first++];
    }
    g_array_set_size(screening->contenders, kept);
    return templates;
}

void screening_enter(struct screening *screening, const struct batch *batch, const struct outcome *outcome,
                     const float thresholds[BACKEND_LEVELS])
{
    bool screened = batch->kind == BATCH_SCREEN;
    /* Nothing that a doubtful template shows is a bound. */
    g_autofree bool *doubtful = g_new0(bool, batch->count);
    uint32_t doubts = 0;
    for (const struct hit *hit = outcome->hits; screened && hit < outcome->hits + outcome->hit_count; hit++) {
        if (isinf(hit->sum) && !doubtful[hit->template_index - batch->first]) {
            doubtful[hit->template_index - batch->first] = true;
            doubts++;
        }
    }
    for (uint32_t i = 0; i < outcome->hit_count; i++) {
        struct hit hit = outcome->hits[i];
        if (screened) {
            float margin = outcome->margins[i];
            struct contender contender = {
                hit, doubtful[hit.template_index - batch->first] ? 0 : hit.sum / (1 + margin)};
            contender.hit.sum /= 1 - margin;
            if (!outcome->overflowed)
                g_array_append_val(screening->contenders, contender);
            hit.sum = contender.lower;
        } else {
            toplist_enter(&screening->exact[hit.level], &hit);
        }
        toplist_enter(&screening->least[hit.level], &hit);
    }
    screening->exact_overflowed |= !screened && outcome->overflowed;
    /* A few more hits hardly move the cut, and ranking them all costs more than anything else here. */
    screening->unranked += outcome->hit_count;
    if (!screening->wants_all && (screening->unranked >= RESULT_SIZE / 2 || outcome->overflowed))
        raise_cut(screening);
    uint32_t open = prune(screening, thresholds);
    if (screened) {
        screening->screened += batch->count;
        screening->waited_s += outcome->gpu_s;
        /* Where most templates must be searched twice, the screen only costs. It gets another try later. */
        if (outcome->overflowed || 2 * doubts > batch->count ||
            (screening->waited_s >= LONGEST_WAIT_S && 2 * open > screening->screened))
            screening->screen_from = 2 * (batch->first + batch->count) + LEAST_PAUSE;
    } else if (open) {
        screening->waited_s += outcome->gpu_s;
    }
    if (open == 0)
        screening->waited_s = screening->screened = 0;
}

bool screening_confirms(const struct screening *screening, bool nothing_else)
{
    for (guint i = 0;
         (nothing_else || screening->waited_s >= LONGEST_WAIT_S) && i < screening->contenders->len; i++) {
        if (!g_array_index(screening->contenders, struct contender, i).given)
            return true;
    }
    return false;
}

GArray *screening_take(struct screening *screening, uint32_t most)
{
    GArray *templates = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    for (guint i = 0; i < screening->contenders->len; i++) {
        struct contender *contender = &g_array_index(screening->contenders, struct contender, i);
        uint32_t index = contender->hit.template_index;
        if (contender->given)
            continue;
        if (templates->len == 0 || g_array_index(templates, uint32_t, templates->len - 1) != index) {
            if (templates->len == MIN(most, screening->take_limit))
                return templates;
            g_array_append_val(templates, index);
        }
        contender->given = true;
    }
    screening->waited_s = screening->screened = 0;
    return templates;
}

/* The place of the template's first contender, or of the next template's. */
static guint first_contender(const struct screening *screening, uint32_t template_index)
{
    guint low = 0, high = screening->contenders->len;
    while (low < high) {
        guint middle = (low + high) / 2;
        if (g_array_index(screening->contenders, struct contender, middle).hit.template_index <
            template_index)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Thresholds only rise, so the screen must have listed whatever passes them now. */
static bool was_foreseen(const struct screening *screening, const struct hit *exact)
{
    guint first = first_contender(screening, exact->template_index),
          end = first_contender(screening, exact->template_index + 1);
    for (guint i = first; i < end; i++) {
        const struct hit *upper = &g_array_index(screening->contenders, struct contender, i).hit;
        if (isinf(upper->sum) ||
            (upper->level == exact->level && upper->bin == exact->bin && upper->sum >= exact->sum))
            return true;
    }
    return first == end; /* it was screened and given out twice, and has been checked */
}

/* A back end may leave a sum out for a larger one in its bin, so any template's will do. */
static bool was_reached(const struct contender *contender, const struct toplist *exact, float threshold)
{
    if (contender->lower <= fmaxf(threshold, nextafterf(toplist_threshold(exact), INFINITY)))
        return true;
    for (const struct hit *hit = exact->entries; hit < exact->entries + exact->count; hit++) {
        if (hit->bin == contender->hit.bin)
            return hit->sum >= contender->lower;
    }
    return false;
}

bool screening_check(const struct screening *screening, const GArray *templates, const struct batch *batch,
                     const struct outcome *outcome, GError **error)
{
    g_autofree struct toplist *exact = g_memdup2(screening->exact, sizeof screening->exact);
    for (uint32_t i = 0; i < outcome->hit_count; i++) {
        const struct hit *hit = &outcome->hits[i];
        if (!was_foreseen(screening, hit))
            return error_set(error, ERROR_VALUE,
                             "the screen put a sum of %.2f in bin %u of template %u too low", hit->sum,
                             hit->bin, hit->template_index + 1);
        toplist_enter(&exact[hit->level], hit);
    }
    for (guint n = 0; !outcome->overflowed && !screening->exact_overflowed && n < templates->len; n++) {
        uint32_t index = g_array_index(templates, uint32_t, n);
        for (guint i = first_contender(screening, index), end = first_contender(screening, index + 1);
             i < end; i++) {
            const struct contender *contender = &g_array_index(screening->contenders, struct contender, i);
            uint32_t level = contender->hit.level;
            if (!was_reached(contender, &exact[level], batch->thresholds[level]))
                return error_set(error, ERROR_VALUE,
                                 "the screen put the sum in bin %u of template %u too high, above %.2f",
                                 contender->hit.bin, index + 1, contender->lower);
        }
    }
    return true;
}

void screening_return(struct screening *screening, const GArray *templates, bool overflowed)
{
    struct contender *all = (struct contender *)screening->contenders->data;
    uint32_t kept = 0, next = 0;
    for (uint32_t i = 0; i < screening->contenders->len; i++) {
        while (next < templates->len && g_array_index(templates, uint32_t, next) < all[i].hit.template_index)
            next++;
        bool returned =
            next < templates->len && g_array_index(templates, uint32_t, next) == all[i].hit.template_index;
        all[i].given &= !returned;
        if (overflowed || !returned)
            all[kept++] = all[i];
    }
    g_array_set_size(screening->contenders, kept);
    screening->take_limit =
        overflowed ? MAX(templates->len / 4, 1) : MIN(2 * screening->take_limit, BACKEND_BATCH_LIMIT);
}

uint32_t screening_first_open(const struct screening *screening)
{
    return screening->contenders->len
               ? g_array_index(screening->contenders, struct contender, 0).hit.template_index
               : UINT32_MAX;
}
