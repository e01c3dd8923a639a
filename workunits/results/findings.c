#include "workunits/results/findings.h"

#include <stdlib.h>

#include "workunits/results/chance.h"

#define BRIGHT_SUM 600
/* In significance, above the notable. What is weaker fills no list, unless the noise is far from Gaussian. */
#define CLEAR_MARGIN 15
#define PLAIN_LEVELS 3
#define STUBBORN_SHARE 0.8

void findings_begin_pass(struct findings *findings)
{
    for (unsigned level = 0; level < BACKEND_LEVELS; level++) {
        struct toplist *list = &findings->lists[level];
        list->count = 0;
        list->notable =
            findings->notable > 0 ? chance_threshold(1U << level, (float)pow(10, -findings->notable)) : 0;
    }
}

bool findings_are_narrow(const struct findings *findings)
{
    return findings->lists[0].notable == 0;
}

bool findings_narrow(struct findings *findings)
{
    bool was_wide = !findings_are_narrow(findings);
    for (unsigned level = 0; level < BACKEND_LEVELS; level++)
        toplist_narrow(&findings->lists[level]);
    return was_wide;
}

bool findings_enter(struct findings *findings, const struct hit *hit)
{
    if (hit->sum >= BRIGHT_SUM)
        findings_narrow(findings);
    return toplist_enter(&findings->lists[hit->level], hit);
}

static double significance_of(const struct hit *hit)
{
    return chance_true_significance(1U << hit->level, hit->sum);
}

double findings_cut(const struct findings *findings)
{
    double cut = 0;
    for (const struct toplist *list = findings->lists; list < findings->lists + BACKEND_LEVELS; list++)
        if (toplist_is_full(list))
            cut = fmax(cut, significance_of(&list->entries[list->count - 1]));
    return findings->notable > 0 && cut > findings->notable ? cut : 0;
}

struct hit findings_plainest(const struct findings *findings)
{
    struct hit best = {0};
    for (const struct toplist *list = findings->lists; list < findings->lists + PLAIN_LEVELS; list++)
        if (list->count > 0 && significance_of(list->entries) > significance_of(&best))
            best = list->entries[0];
    return best;
}

bool findings_may_remove(const struct findings *findings, const struct hit *hit)
{
    for (const struct hit *old = findings->removed; old < findings->removed + findings->removed_count; old++)
        if (llabs((int64_t)old->bin - hit->bin) <= 1 && hit->sum > STUBBORN_SHARE * old->sum)
            return false;
    return findings->removed_count < FINDINGS_REMOVED_LIMIT &&
           significance_of(hit) > findings->notable + CLEAR_MARGIN;
}

GArray *findings_hits(const struct findings *findings)
{
    GArray *hits = g_array_new(FALSE, FALSE, sizeof(struct hit));
    for (int level = 0; level < BACKEND_LEVELS; level++)
        g_array_append_vals(hits, findings->lists[level].entries, findings->lists[level].count);
    return hits;
}
