/* The projects and their live tasks, in memory and mirrored to the store. Every change here is written
 * behind; to act only once it is durable, follow it with store_then(). Retired tasks leave only their
 * records. */
#pragma once

#include "client/core/task.h"

struct queue;
struct store;

/* Reads the state; it waits for the disk, so it is for start-up only. */
struct queue *queue_load(struct store *store, GError **error);
void queue_destroy(struct queue *queue);

/* Projects. The local one always exists and is first. The array belongs to the queue. */
const GPtrArray *queue_projects(const struct queue *queue);
struct project *queue_find_project(const struct queue *queue, const char *url);
struct project *queue_add_project(struct queue *queue, const char *url, const char *kind,
                                  json_t *source_data);
void queue_save_project(struct queue *queue, const struct project *project);
void queue_suspend_project(struct queue *queue, struct project *project, bool suspended);

/* Gives an id to an ended task that was never in the queue, and writes its record. The caller keeps it. */
void queue_record_outsider(struct queue *queue, struct task *task);

/* From now on each new record drops those that are not among the latest `count`. */
void queue_keep_records(struct queue *queue, int count);

/* Forgets and frees a project that has no live tasks and is not open. Its records stay. */
void queue_remove_project(struct queue *queue, struct project *project);

/* Takes the task and gives it an id. `phase` is TASK_FETCHING or TASK_READY. Its name must be new among its
 * project's live tasks. */
void queue_add(struct queue *queue, struct task *task, enum task_phase phase);

/* The id that the next task will get. */
int64_t queue_next_id(const struct queue *queue);

/* Stores the task again, after a change to its fields. */
void queue_save(struct queue *queue, struct task *task);

void queue_set_deadline(struct queue *queue, struct task *task, double deadline);
void queue_suspend(struct queue *queue, struct task *task, bool suspended);

/* Sets `not_before` and `deferral`. While a task is ready nothing else may, since they decide its place. */
void queue_defer(struct queue *queue, struct task *task, double until, const char *reason);

/* Any phase but TASK_ENDED. A source calls it once, with TASK_READY; the other moves are the dispatcher's. */
void queue_move(struct queue *queue, struct task *task, enum task_phase phase);

/* Gives the task its outcome and writes its record; later calls do nothing. `error` is NULL if done. For a
 * task that may be on a device, use dispatch_abort(). */
void queue_end(struct queue *queue, struct task *task, enum task_outcome outcome, const char *error);

/* Forgets and frees an ended task, whose result has been delivered. */
void queue_retire(struct queue *queue, struct task *task);

struct task *queue_find(const struct queue *queue, int64_t id);
struct task *queue_find_name(const struct queue *queue, const struct project *project, const char *name);

/* The task that is to write this path, or has: its extra field "output", which is set before it is added. */
struct task *queue_find_output(const struct queue *queue, const char *output);

/* How many live tasks are in a phase, in constant time. A NULL project means all. */
unsigned queue_count(const struct queue *queue, const struct project *project, enum task_phase phase);

/* The same for all phases together. */
unsigned queue_count_all(const struct queue *queue, const struct project *project);

/* How many ready tasks are suspended, or of a project that is. A NULL project means all. It visits no task.
 */
unsigned queue_count_suspended(const struct queue *queue, const struct project *project);

/* A project's live tasks, or all, oldest first. The caller frees the array. It visits every task. */
GPtrArray *queue_tasks(const struct queue *queue, const struct project *project);

/* Of each project's application versions, by deadline and then by age: the ready tasks that have started
 * before, up to a few hundred, and the next `depth` others. With them come `depth` of the suspended ones, and
 * the `depth` deferred ones whose waits end first. Its cost does not grow with the queue, unless `depth` is
 * G_MAXUINT for all. The caller frees the array. */
GPtrArray *queue_front(const struct queue *queue, unsigned depth);

enum task_event {
    TASK_EVENT_ADDED,
    TASK_EVENT_MOVED,    /* to another phase, TASK_ENDED included */
    TASK_EVENT_PROGRESS, /* its fraction or times changed */
    TASK_EVENT_ENDING,   /* it has its outcome, and its record is about to be written: add to `extra` now */
    TASK_EVENT_RECORDED, /* its outcome is durable */
    TASK_EVENT_RETIRED,  /* it is about to be freed */
};

/* Observers are called at once, inside the change, so they only take note or set a timer. */
typedef void queue_observer(struct task *task, enum task_event event, void *data);
void queue_observe(struct queue *queue, queue_observer *observer, void *data);
void queue_unobserve(struct queue *queue, queue_observer *observer, void *data);
void queue_announce(struct queue *queue, struct task *task, enum task_event event);
