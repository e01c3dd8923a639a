#include "workunits/engine/contenders.h"

#include <math.h>
#include <stdlib.h>

#include "workunits/results/chance.h"

/* Each batch takes this part of the waiting templates, in whole rounds. Its exact sums raise the bar for the
 * rest, so smaller parts save templates and cost batches. */
enum { PART = 4, ROUND = 8 };

struct upper {
    struct hit hit;
    double log_chance;
};

struct contender {
    uint32_t index;
    GArray *uppers;     /* the most significant first */
    uint32_t overtaken; /* so many leading ones cannot matter, and are kept only for the check */
    bool given;
};

struct contenders {
    GArray *all; /* by template */
};

static struct contender *at(const struct contenders *contenders, guint i)
{
    return &g_array_index(contenders->all, struct contender, i);
}

struct contenders *contenders_new(void)
{
    struct contenders *contenders = g_new(struct contenders, 1);
    contenders->all = g_array_new(FALSE, FALSE, sizeof(struct contender));
    return contenders;
}

void contenders_free(struct contenders *contenders)
{
    for (guint i = 0; i < contenders->all->len; i++)
        g_array_unref(at(contenders, i)->uppers);
    g_array_unref(contenders->all);
    g_free(contenders);
}

uint32_t contenders_count(const struct contenders *contenders)
{
    return contenders->all->len;
}

static int by_index(const void *left, const void *right)
{
    const struct contender *a = left, *b = right;
    return (a->index > b->index) - (a->index < b->index);
}

/* One that has been given out, and so is there. */
static struct contender *find(const struct contenders *contenders, uint32_t index)
{
    return bsearch(&(struct contender){index}, contenders->all->data, contenders->all->len,
                   sizeof(struct contender), by_index);
}

static int by_template_then_chance(const void *left, const void *right)
{
    const struct upper *a = left, *b = right;
    if (a->hit.template_index != b->hit.template_index)
        return a->hit.template_index > b->hit.template_index ? 1 : -1;
    return (a->log_chance > b->log_chance) - (a->log_chance < b->log_chance);
}

void contenders_add(struct contenders *contenders, const struct hit *uppers, uint32_t count)
{
    g_autoptr(GArray) sorted = g_array_sized_new(FALSE, FALSE, sizeof(struct upper), count);
    for (const struct hit *hit = uppers; hit != uppers + count; hit++) {
        struct upper upper = {*hit, isinf(hit->sum) ? -INFINITY : chance_log(1U << hit->level, hit->sum)};
        g_array_append_val(sorted, upper);
    }
    g_array_sort(sorted, by_template_then_chance);
    const struct upper *all = (const void *)sorted->data;
    for (uint32_t first = 0, end = 0; first < count; first = end) {
        struct contender contender = {all[first].hit.template_index,
                                      g_array_new(FALSE, FALSE, sizeof(struct upper))};
        while (end < count && all[end].hit.template_index == contender.index)
            end++;
        g_array_append_vals(contender.uppers, all + first, end - first);
        g_array_append_val(contenders->all, contender);
    }
}

static const struct upper *best_of(const struct contender *contender)
{
    return &g_array_index(contender->uppers, struct upper, contender->overtaken);
}

static bool is_over(const struct contender *contender)
{
    return contender->overtaken == contender->uppers->len;
}

static void sweep(struct contenders *contenders)
{
    guint kept = 0;
    for (guint i = 0; i < contenders->all->len; i++) {
        if (is_over(at(contenders, i)))
            g_array_unref(at(contenders, i)->uppers);
        else
            *at(contenders, kept++) = *at(contenders, i);
    }
    g_array_set_size(contenders->all, kept);
}

void contenders_prune(struct contenders *contenders, contenders_test *matters, const void *context)
{
    for (guint i = 0; i < contenders->all->len; i++) {
        struct contender *contender = at(contenders, i);
        while (!contender->given && !is_over(contender) && !matters(&best_of(contender)->hit, context))
            contender->overtaken++;
    }
    sweep(contenders);
}

bool contenders_are_waiting(const struct contenders *contenders)
{
    for (guint i = 0; i < contenders->all->len; i++) {
        if (!at(contenders, i)->given)
            return true;
    }
    return false;
}

static int by_best(const void *left, const void *right)
{
    double a = best_of(*(struct contender *const *)left)->log_chance,
           b = best_of(*(struct contender *const *)right)->log_chance;
    return (a > b) - (a < b);
}

GArray *contenders_take(struct contenders *contenders, uint32_t most)
{
    g_autoptr(GPtrArray) waiting = g_ptr_array_new();
    uint32_t doubtful = 0;
    for (guint i = 0; i < contenders->all->len; i++) {
        if (at(contenders, i)->given)
            continue;
        g_ptr_array_add(waiting, at(contenders, i));
        doubtful += isinf(best_of(at(contenders, i))->hit.sum) != 0;
    }
    g_ptr_array_sort(waiting, by_best);
    uint32_t part = ((doubtful + (waiting->len - doubtful) / PART) / ROUND + 1) * ROUND;
    GArray *templates = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    for (guint i = 0; i < MIN(MIN(part, most), waiting->len); i++) {
        struct contender *contender = waiting->pdata[i];
        contender->given = true;
        g_array_append_val(templates, contender->index);
    }
    return templates;
}

bool contenders_foresaw(const struct contenders *contenders, const struct hit *exact)
{
    const GArray *uppers = find(contenders, exact->template_index)->uppers;
    for (guint i = 0; i < uppers->len; i++) {
        const struct hit *upper = &g_array_index(uppers, struct upper, i).hit;
        if (isinf(upper->sum) ||
            (upper->level == exact->level && upper->bin == exact->bin && upper->sum >= exact->sum))
            return true;
    }
    return false;
}

void contenders_return(struct contenders *contenders, const GArray *templates, bool again)
{
    for (guint i = 0; i < templates->len; i++) {
        struct contender *contender = find(contenders, g_array_index(templates, uint32_t, i));
        contender->given = false;
        if (!again)
            contender->overtaken = contender->uppers->len;
    }
    sweep(contenders);
}
