/* What the parts of a worker share: worker.c has the process, worker_tasks.c the tasks in it, watchdog.c the
 * limits on their time, and worker_faults.c what follows from a failure. */
#pragma once

#include "client/runners/worker/worker.h"
#include "client/scheduler/stint.h"

enum worker_state { WORKER_ABSENT, WORKER_STARTING, WORKER_READY, WORKER_QUITTING };

/* A task that the process has. */
struct worker_entry {
    struct task *task;
    bool prepared, begun;
    json_t *run;    /* the latest `run` message, or NULL */
    double gpu_s;   /* as last reported */
    double stop_by; /* clock_now(), or 0 */
};

struct worker {
    struct services *services;
    struct device *device;
    unsigned *starts; /* of all workers' processes */

    enum worker_state state;
    struct channel *channel;
    char *backend, *driver, *listed_driver;
    json_t *configuration; /* the latest `configure` message */
    struct booth *booth;   /* or NULL */
    GPtrArray *tasks;
    struct timer *limit; /* for the start, the exit, or the pause between two processes */
    struct timer *stop_limit, *plan_limit, *memory_retry;
    struct timer *stall_look, *idle_limit;
    int failed_starts, stalled_looks;
    double stall_s; /* the setting that `stall_look` goes by */
    double slept;   /* clock_slept() when the process started */
    double busy_at; /* clock_now() when it last had something to do */
    bool wanted;    /* in the last round */
    bool dormant;   /* it was let go for lack of work */
    bool served;    /* it has done a task since the card last failed */

    /* int64_t: the tasks that could have caused the latest failures, with no progress since. */
    GArray *suspects;

    /* A back end that was refused only because it cannot run this task. */
    char *detour_from;
    int64_t detour_task;
    double detour_until;
};

double worker_setting(const struct worker *worker, const char *name);
/* Takes the message, and sends it unless it is the same as the last of its kind. */
void worker_send_if_new(struct worker *worker, json_t **last, json_t *message);

GPtrArray *worker_tasks_new(void);
struct worker_entry *worker_tasks_find(const struct worker *worker, int64_t id);
bool worker_tasks_are_planning(const struct worker *worker);
void worker_tasks_on_message(struct worker *worker, const char *type, const json_t *message);
/* Tells the process of running tasks' changed settings. */
void worker_tasks_review(struct worker *worker);
/* Frees the entry. */
void worker_tasks_let_go(struct worker *worker, struct worker_entry *entry, enum stint_outcome outcome,
                         const char *error);

void watchdog_note_headway(struct worker *worker);
/* For the worker's timers of these names. */
void watchdog_on_limit(void *data);
void watchdog_on_plan_limit(void *data);
void watchdog_on_stall_look(void *data);
void watchdog_on_stop_limit(void *data);

/* Ends the process; the next one takes the next back end. */
void worker_faults_give_up(struct worker *worker, const char *reason);
/* The device has failed or stalled under a process that still lives. */
void worker_faults_on_failure(struct worker *worker, const char *reason);
/* The process has died unasked. Returns how its tasks' stints end. */
enum stint_outcome worker_faults_judge_crash(struct worker *worker, const char *error);
void worker_faults_defer_suspects(struct worker *worker);
/* They go on waiting while another task shows whether the card works. */
void worker_faults_review_suspects(struct worker *worker);
void worker_faults_clear_suspects(struct worker *worker);
/* The back end cannot run this task, so the card takes the next for a while. Frees the entry. */
void worker_faults_on_unsupported(struct worker *worker, struct worker_entry *entry, const char *error);
void worker_faults_review_detour(struct worker *worker);
