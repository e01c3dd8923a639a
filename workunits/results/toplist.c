#include "workunits/results/toplist.h"

static bool outranks(const struct hit *a, const struct hit *b)
{
    if (a->sum != b->sum)
        return a->sum > b->sum;
    return a->template_index != b->template_index ? a->template_index < b->template_index : a->bin < b->bin;
}

bool toplist_is_full(const struct toplist *list)
{
    return list->count == (list->notable > 0 ? TOPLIST_LIMIT : TOPLIST_SIZE);
}

static bool is_notable(const struct toplist *list, const struct hit *hit)
{
    return list->notable > 0 && hit->sum > list->notable;
}

bool toplist_enter(struct toplist *list, const struct hit *hit)
{
    struct hit *entries = list->entries;
    bool full = toplist_is_full(list), fits = list->count < TOPLIST_SIZE || (!full && is_notable(list, hit));
    if (!(hit->sum > list->floor) || (!fits && !outranks(hit, &entries[list->count - 1])))
        return false;

    uint32_t place = 0;
    while (place < list->count && entries[place].bin != hit->bin)
        place++;
    if (place < list->count) {
        if (!outranks(hit, &entries[place]))
            return false;
    } else {
        place = full ? list->count - 1 : list->count++;
    }
    for (; place > 0 && outranks(hit, &entries[place - 1]); place--)
        entries[place] = entries[place - 1];
    entries[place] = *hit;
    if (list->count > TOPLIST_SIZE && !is_notable(list, &entries[list->count - 1]))
        list->count--;
    return true;
}

float toplist_threshold(const struct toplist *list)
{
    if (list->count < TOPLIST_SIZE)
        return list->floor;
    /* Just under the last entry, which an equal sum from an earlier template would displace. */
    float last = nextafterf(list->entries[list->count - 1].sum, 0);
    return list->notable > 0 && !toplist_is_full(list) ? fminf(last, fmaxf(list->notable, list->floor))
                                                       : last;
}

void toplist_narrow(struct toplist *list)
{
    list->notable = 0;
    list->count = MIN(list->count, TOPLIST_SIZE);
}
