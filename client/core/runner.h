/* A runner runs tasks on devices. The dispatcher sets a task's device and phase, and then calls a method; the
 * runner answers through client/scheduler/stint.h, but never from inside such a call. It has the task from
 * `prepare` or `run` until it calls stint_end(). */
#pragma once

#include "client/core/services.h"
#include "client/core/task.h"

/* A child that has not stopped by then is killed. */
#define RUNNER_STOP_TIMEOUT_S 1.5

/* clock_slept() rises by more than this if the machine has slept. */
#define RUNNER_SLEEP_S 1.0

struct runner {
    const char *name; /* as in a task's `runner` */
    void *(*open)(struct services *services);
    void (*close)(void *state);

    /* Called before each round of scheduling: the devices or the settings may have changed. */
    void (*review)(void *state);

    /* Why it cannot take this task on this device just now, as text that outlasts the round; or NULL. It
     * calls dispatch_wake() when that changes. */
    const char *(*objection)(void *state, const struct task *task, const struct device *device);

    void (*prepare)(void *state, struct task *task); /* NULL if it cannot read ahead */
    void (*run)(void *state, struct task *task);     /* prepared or not */
    void (*stop)(void *state, struct task *task);

    /* Stops every task and child. It calls dispatch_wake() as they go. */
    void (*shut_down)(void *state);
    /* The seconds that its children may need for that, beyond RUNNER_STOP_TIMEOUT_S. It may be NULL. */
    double (*stop_seconds)(void *state);
    bool (*has_children)(void *state);
};

/* Ends with NULL. */
extern const struct runner *const runners_table[];
