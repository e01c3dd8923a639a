#include "client/scheduler/shortage.h"

#include <math.h>

#include "common/clock.h"
#include "common/log.h"

/* From one try to the next goes so many times what the first has cost, within these bounds. */
#define SPACING 4
#define LEAST_SPACE_S 1.0
#define MOST_SPACE_S 240.0

struct lack {
    const char *reason;
    double least_wait_s;
    double last_try; /* clock_now() of the latest that has been planned */
};

struct shortage {
    struct queue *queue;
    struct lack storage, memory;
    GHashTable *closed; /* a destination -> the clock_now() until which its tasks wait */
};

struct shortage *shortage_create(struct queue *queue)
{
    struct shortage *shortage = g_new(struct shortage, 1);
    *shortage = (struct shortage){queue,
                                  {"the ready tasks cannot write to their disk", 10},
                                  {"the ready tasks need more device memory than is free", 30},
                                  g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
    return shortage;
}

void shortage_destroy(struct shortage *shortage)
{
    g_hash_table_unref(shortage->closed);
    g_free(shortage);
}

static double plan_try(struct lack *lack, const struct task *task, double spent_s, const char *error)
{
    if (task->deferral != lack->reason)
        log_warning("%s: waiting: %s", task->name, error);
    double now = clock_now(), space_s = CLAMP(SPACING * spent_s, LEAST_SPACE_S, MOST_SPACE_S);
    lack->last_try = fmax(now + lack->least_wait_s, fmax(lack->last_try, now) + space_s);
    return lack->last_try;
}

/* A project's tasks each have a folder of their own, but all on one disk. */
static const char *destination_of(const struct task *task)
{
    return task->dir && g_str_equal(task->project->url, PROJECT_LOCAL) ? task->dir : task->project->url;
}

static gboolean is_past(void *destination G_GNUC_UNUSED, void *until, void *now)
{
    return *(double *)until <= *(double *)now;
}

void shortage_of_storage(struct shortage *shortage, struct task *task, double spent_s, const char *error)
{
    struct lack *lack = &shortage->storage;
    /* Until its first failure it was doing its work, which says nothing of the cost of a try. */
    double now = clock_now(),
           until = plan_try(lack, task, task->deferral == lack->reason ? spent_s : 0, error);
    g_hash_table_foreach_remove(shortage->closed, is_past, &now);
    const double *closed_until = g_hash_table_lookup(shortage->closed, destination_of(task));
    queue_defer(shortage->queue, task, closed_until ? *closed_until : until, lack->reason);
    if (closed_until)
        return;
    g_hash_table_insert(shortage->closed, g_strdup(destination_of(task)), g_memdup2(&until, sizeof until));
    g_autoptr(GPtrArray) ready = queue_front(shortage->queue, G_MAXUINT);
    for (unsigned i = 0; i < ready->len; i++) {
        struct task *other = ready->pdata[i];
        if (other->not_before < until && g_str_equal(destination_of(other), destination_of(task)))
            queue_defer(shortage->queue, other, until, lack->reason);
    }
}

void shortage_of_memory(struct shortage *shortage, struct task *task, double spent_s, const char *error)
{
    struct lack *lack = &shortage->memory;
    queue_defer(shortage->queue, task, plan_try(lack, task, spent_s, error), lack->reason);
}

/* All lose their marks, or each of them that ends well would send those that still lack room round again. */
static void end_lack(struct shortage *shortage, struct lack *lack)
{
    lack->last_try = 0;
    g_autoptr(GPtrArray) tasks = queue_tasks(shortage->queue, NULL);
    for (unsigned i = 0; i < tasks->len; i++)
        if (((const struct task *)tasks->pdata[i])->deferral == lack->reason)
            queue_defer(shortage->queue, tasks->pdata[i], 0, NULL);
}

void shortage_note_success(struct shortage *shortage, struct task *task)
{
    if (task->deferral == shortage->storage.reason) {
        g_hash_table_remove_all(shortage->closed);
        end_lack(shortage, &shortage->storage);
    } else if (task->deferral == shortage->memory.reason) {
        end_lack(shortage, &shortage->memory);
    }
}
