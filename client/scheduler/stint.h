/* A stint is one stay of a task on a device. Runners tell of it here, and the task's accounts are kept: its
 * times over all stints, whom it shared the device with, and what follows from the way in which the stint
 * ended. */
#pragma once

#include "client/core/services.h"
#include "client/core/task.h"

/* The task starts to use its device. The strings go into its record. */
void stint_begin(struct services *services, struct task *task, const char *backend, const char *driver,
                 const char *sync);

/* `times` are for this stint alone, and may be NULL. */
void stint_progress(struct services *services, struct task *task, double fraction, const struct times *times,
                    bool checkpointed);

/* Adds to its shared_with. The daemon's own tasks are noted without this. */
void stint_note_neighbour(struct task *task, const char *app, const char *app_version);

/* It needs the device no more, though its result is still being written. */
void stint_free_place(struct services *services, struct task *task);

/* The most work that a kill can drop from a task's times. */
#define STINT_SAVE_INTERVAL_S 5.0

enum stint_outcome {
    STINT_DONE,
    STINT_STOPPED,      /* it can go on from its checkpoint */
    STINT_FAILED,       /* the task is at fault */
    STINT_NO_MEMORY,    /* the device has too little just now */
    STINT_NO_STORAGE,   /* the disk is full or read-only */
    STINT_CRASHED,      /* a process that had no other task died */
    STINT_CRASHED_MANY, /* a process that had several died */
};

/* The runner lets go of the task. `error` says what happened, unless it is done or stopped. */
void stint_end(struct services *services, struct task *task, enum stint_outcome outcome, const char *error);
