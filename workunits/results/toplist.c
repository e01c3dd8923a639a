#include "workunits/results/toplist.h"

static bool outranks(const struct hit *a, const struct hit *b)
{
    if (a->sum != b->sum)
        return a->sum > b->sum;
    return a->template_index != b->template_index ? a->template_index < b->template_index : a->bin < b->bin;
}

void toplist_enter(struct toplist *list, const struct hit *hit)
{
    struct hit *entries = list->entries;
    bool full = list->count == TOPLIST_SIZE;
    if (!(hit->sum > list->floor) || (full && !outranks(hit, &entries[TOPLIST_SIZE - 1])))
        return;

    uint32_t place = 0;
    while (place < list->count && entries[place].bin != hit->bin)
        place++;
    if (place < list->count) {
        if (!outranks(hit, &entries[place]))
            return;
    } else {
        place = full ? TOPLIST_SIZE - 1 : list->count++;
    }
    for (; place > 0 && outranks(hit, &entries[place - 1]); place--)
        entries[place] = entries[place - 1];
    entries[place] = *hit;
}

float toplist_threshold(const struct toplist *list)
{
    /* Just under the last entry, which an equal sum from an earlier template would displace. */
    return list->count < TOPLIST_SIZE ? list->floor : nextafterf(list->entries[TOPLIST_SIZE - 1].sum, 0);
}
