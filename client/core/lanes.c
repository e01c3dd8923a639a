#include "client/core/lanes.h"

#include <math.h>
#include <stdlib.h>

#include "common/clock.h"

/* So many tasks that have started before are in view beyond the depth, since each may have a card to go back
 * to. */
#define STARTED_IN_VIEW 256

/* The ready tasks of one application version. Those that may not start stand apart, so that no round of the
 * scheduler has to pass them. */
struct lane {
    GSequence *open, *suspended; /* by urgency */
    GSequence *deferred;         /* by the end of their waits */
};

static struct lane *create_lane(void)
{
    struct lane lane = {g_sequence_new(NULL), g_sequence_new(NULL), g_sequence_new(NULL)};
    return g_memdup2(&lane, sizeof lane);
}

static void free_lane(void *data)
{
    struct lane *lane = data;
    g_sequence_free(lane->open);
    g_sequence_free(lane->suspended);
    g_sequence_free(lane->deferred);
    g_free(lane);
}

GHashTable *lanes_create(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_lane);
}

static int compare_urgency(const void *first, const void *second, void *data G_GNUC_UNUSED)
{
    const struct task *a = first, *b = second;
    if ((a->started > 0) != (b->started > 0))
        return a->started > 0 ? -1 : 1;
    double due_a = a->deadline > 0 ? a->deadline : INFINITY, due_b = b->deadline > 0 ? b->deadline : INFINITY;
    if (due_a != due_b)
        return due_a < due_b ? -1 : 1;
    return (a->id > b->id) - (a->id < b->id);
}

static int compare_waits(const void *first, const void *second, void *data)
{
    const struct task *a = first, *b = second;
    if (a->not_before != b->not_before)
        return a->not_before < b->not_before ? -1 : 1;
    return compare_urgency(a, b, data);
}

void lanes_remove(struct task *task)
{
    g_clear_pointer(&task->place, g_sequence_remove);
}

void lanes_place(GHashTable *lanes, struct task *task)
{
    lanes_remove(task);
    if (task->phase != TASK_READY)
        return;
    g_autofree char *key = g_strjoin("\n", task->app, task->app_version, NULL);
    struct lane *lane = g_hash_table_lookup(lanes, key);
    if (!lane)
        g_hash_table_insert(lanes, g_steal_pointer(&key), lane = create_lane());
    if (task->suspended)
        task->place = g_sequence_insert_sorted(lane->suspended, task, compare_urgency, NULL);
    else if (task->not_before > clock_now())
        task->place = g_sequence_insert_sorted(lane->deferred, task, compare_waits, NULL);
    else
        task->place = g_sequence_insert_sorted(lane->open, task, compare_urgency, NULL);
}

unsigned lanes_count_suspended(GHashTable *lanes)
{
    unsigned count = 0;
    GHashTableIter walk;
    g_hash_table_iter_init(&walk, lanes);
    for (void *lane; g_hash_table_iter_next(&walk, NULL, &lane);)
        count += (unsigned)g_sequence_get_length(((struct lane *)lane)->suspended);
    return count;
}

static void end_waits(struct lane *lane, double now)
{
    while (!g_sequence_is_empty(lane->deferred)) {
        struct task *task = g_sequence_get(g_sequence_get_begin_iter(lane->deferred));
        if (task->not_before > now)
            return;
        g_sequence_remove(task->place);
        task->place = g_sequence_insert_sorted(lane->open, task, compare_urgency, NULL);
    }
}

static void add_first(GSequence *tasks, unsigned depth, unsigned started, GPtrArray *front)
{
    for (GSequenceIter *at = g_sequence_get_begin_iter(tasks); !g_sequence_iter_is_end(at);
         at = g_sequence_iter_next(at)) {
        struct task *task = g_sequence_get(at);
        if (task->started > 0 && started > 0)
            started--;
        else if (depth-- == 0)
            return;
        g_ptr_array_add(front, task);
    }
}

static int compare_urgency_of_items(const void *a, const void *b)
{
    return compare_urgency(*(struct task *const *)a, *(struct task *const *)b, NULL);
}

/* Returns whether it has any task. */
static bool add_front_of_lane(struct lane *lane, unsigned depth, GPtrArray *front)
{
    unsigned first = front->len;
    end_waits(lane, clock_now());
    add_first(lane->open, depth, STARTED_IN_VIEW, front);
    add_first(lane->deferred, depth, 0, front);
    add_first(lane->suspended, depth, 0, front);
    if (front->len > first)
        qsort((void *)(front->pdata + first), front->len - first, sizeof(void *), compare_urgency_of_items);
    return front->len > first;
}

void lanes_add_front(GHashTable *lanes, unsigned depth, GPtrArray *front)
{
    GHashTableIter walk;
    g_hash_table_iter_init(&walk, lanes);
    for (void *lane; g_hash_table_iter_next(&walk, NULL, &lane);)
        if (!add_front_of_lane(lane, MAX(depth, 1), front))
            g_hash_table_iter_remove(&walk);
}
