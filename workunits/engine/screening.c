#include "workunits/engine/screening.h"

#include <math.h>
#include <stdlib.h>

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

struct contender {
    struct hit hit; /* with the upper end as its sum */
    bool given;
};

struct screening {
    struct toplist least[BACKEND_LEVELS]; /* what each bin's best sum is at least */
    float cut[BACKEND_LEVELS];
    GArray *contenders; /* by template */
    double waited_s;
    bool wants_all;
    uint32_t screened, screen_from, take_limit, unranked;
};

struct screening *screening_new(bool wants_all)
{
    struct screening *screening = g_new0(struct screening, 1);
    screening->contenders = g_array_new(FALSE, FALSE, sizeof(struct contender));
    screening->take_limit = BACKEND_BATCH_LIMIT;
    screening->wants_all = wants_all;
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
        for (const struct hit *hit = list->entries; hit < list->entries + list->count; hit++)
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
    for (uint32_t i = 0; i < screening->contenders->len; i++) {
        if (!all[i].given && !can_matter(screening, &all[i].hit, thresholds))
            continue;
        templates += kept == 0 || all[kept - 1].hit.template_index != all[i].hit.template_index;
        all[kept++] = all[i];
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
        if (screened && !outcome->overflowed) {
            struct contender contender = {hit};
            contender.hit.sum /= 1 - BACKEND_SCREEN_MARGIN;
            g_array_append_val(screening->contenders, contender);
        }
        hit.sum /= screened ? 1 + BACKEND_SCREEN_MARGIN : 1;
        if (!screened || !doubtful[hit.template_index - batch->first])
            toplist_enter(&screening->least[hit.level], &hit);
    }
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
