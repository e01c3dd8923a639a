#include "workunits/engine/turns.h"

#include <math.h>
#include <string.h>

/* Between one search's end and its successor's start, a group misses some turns. It may make up this much. */
#define CREDIT_S 0.25

struct turn_group {
    char *name;
    double weight;
    double time; /* seconds used, each divided by the weight */
    unsigned seats;
};

struct turns {
    GPtrArray *seats, *groups;
    uint64_t given;
};

static void free_group(void *data)
{
    struct turn_group *group = data;
    g_free(group->name);
    g_free(group);
}

struct turns *turns_new(void)
{
    struct turns *turns = g_new0(struct turns, 1);
    turns->seats = g_ptr_array_new();
    turns->groups = g_ptr_array_new_with_free_func(free_group);
    return turns;
}

void turns_free(struct turns *turns)
{
    g_ptr_array_unref(turns->seats);
    g_ptr_array_unref(turns->groups);
    g_free(turns);
}

/* INFINITY if nobody is seated. */
static double least_time(const struct turns *turns)
{
    double least = INFINITY;
    for (unsigned i = 0; i < turns->seats->len; i++) {
        const struct seat *seat = turns->seats->pdata[i];
        least = fmin(least, seat->group->time);
    }
    return least;
}

/* In weighted time. A new group, which has no weight yet, has none. */
static double credit_of(const struct turn_group *group)
{
    return group->weight > 0 ? CREDIT_S / group->weight : 0;
}

static struct turn_group *find_group(struct turns *turns, const char *name)
{
    for (unsigned i = 0; i < turns->groups->len; i++) {
        struct turn_group *group = turns->groups->pdata[i];
        if (strcmp(group->name, name) == 0)
            return group;
    }
    struct turn_group *group = g_new0(struct turn_group, 1);
    group->name = g_strdup(name);
    g_ptr_array_add(turns->groups, group);
    return group;
}

void turns_join(struct turns *turns, struct seat *seat, const char *group, double weight)
{
    if (seat->group && strcmp(seat->group->name, group) != 0)
        turns_leave(turns, seat);
    if (!seat->group) {
        seat->group = find_group(turns, group);
        if (seat->group->seats++ == 0 && turns->seats->len > 0)
            seat->group->time = fmax(seat->group->time, least_time(turns) - credit_of(seat->group));
        seat->last_turn = ++turns->given;
        g_ptr_array_add(turns->seats, seat);
    }
    /* A lead that was run up under the old weight would otherwise take as long to work off as ever. */
    struct turn_group *joined = seat->group;
    if (joined->weight > 0 && joined->weight != weight) {
        double least = least_time(turns);
        joined->time = least + (joined->time - least) * joined->weight / weight;
    }
    joined->weight = weight;
}

void turns_leave(struct turns *turns, struct seat *seat)
{
    g_ptr_array_remove(turns->seats, seat);
    seat->group->seats--;
    seat->group = NULL;

    /* An empty group is remembered until it is far behind, or a stream of short searches would escape its
     * weight. */
    double least = least_time(turns);
    for (unsigned i = turns->groups->len; i-- > 0;) {
        const struct turn_group *group = turns->groups->pdata[i];
        if (group->seats == 0 && group->time <= least - credit_of(group))
            g_ptr_array_remove_index_fast(turns->groups, i);
    }
}

static bool goes_before(const struct seat *a, const struct seat *b)
{
    return a->group->time != b->group->time ? a->group->time < b->group->time : a->last_turn < b->last_turn;
}

struct seat *turns_choose(const struct turns *turns)
{
    struct seat *best = NULL;
    for (unsigned i = 0; i < turns->seats->len; i++) {
        struct seat *seat = turns->seats->pdata[i];
        if (seat->ready && (!best || goes_before(seat, best)))
            best = seat;
    }
    return best;
}

void turns_give(struct turns *turns, struct seat *seat, double expected_s)
{
    seat->last_turn = ++turns->given;
    turns_correct(seat, expected_s);
}

void turns_correct(struct seat *seat, double extra_s)
{
    seat->group->time += extra_s / seat->group->weight;
}
