/* One task's stay in a worker, from `prepare` to `ended`. These belong to the worker's main thread, which
 * never waits for a disk or a driver: a task does such chores on a pool of threads. */
#pragma once

#include "common/json_lines.h"
#include "workunits/engine/search.h"
#include "workunits/worker/cpu_time.h"

/* What the tasks of a worker share. */
struct workshop {
    struct engine *engine;
    struct json_lines *lines;
    struct cpu_time *cpu_time;
    GThreadPool *chores; /* runs worker_task_do_chore */
    GSource *review;     /* made ready, from any thread, when worker_task_advance has something to do */
    double checkpoint_s;
    char *failure; /* why the device failed, once it has */
};

struct worker_task;

/* Starts on a `prepare` message. */
struct worker_task *worker_task_new(struct workshop *workshop, const json_t *message);

/* Whether it has this id, and has not ended. */
bool worker_task_is(const struct worker_task *task, const json_t *id);

/* These only take note; worker_task_advance acts. */
void worker_task_run(struct worker_task *task, const json_t *message);
void worker_task_stop(struct worker_task *task);

/* Reads its search's state. Call it for every task, and then worker_task_advance. */
void worker_task_observe(struct worker_task *task);

/* Does whatever is due. Returns when it next has something to do unprompted, or INFINITY. */
double worker_task_advance(struct worker_task *task, double now);

/* It has said `ended`; and it has let go of everything too, so that it may be freed. */
bool worker_task_has_ended(const struct worker_task *task);
bool worker_task_is_spent(const struct worker_task *task);
void worker_task_free(struct worker_task *task);

void worker_task_do_chore(void *data, void *unused);
