/* Which task runs where. A pure function of the state and the time: it knows no source, runner or clock. */
#pragma once

#include "client/core/task.h"

#define SCHEDULE_NO_CARD (-1)

struct schedule_card {
    const char *obstacle;      /* why nothing may run here, or NULL */
    const char *closed;        /* why nothing more may start here, or NULL */
    int places;                /* how many tasks may be prepared; and run, where their terms name no share */
    int room;                  /* the most tasks that it can hold in all, running or prepared */
    double memory_bytes;       /* what our tasks may use in all; 0 if unknown */
    double memory_alone_bytes; /* what a task may ask if it is the only one, where that is more */
    bool slow;                 /* it is the processor, and takes no task that another card has prepared */

    /* Set by scheduler_decide(). */
    const char *idle_reason;  /* why nothing runs here, or NULL */
    const char *spare_reason; /* why a part of it is free, or NULL if none is */
    bool out_of_memory;       /* a task would start here if its memory fitted */
};

/* A number of tasks of one application, and of one project. 0 is no rule. */
struct schedule_quota {
    int app, project;
};

/* The rules for one task on one card. All zeros is one place, and no rule. */
struct schedule_terms {
    const char *exclusion; /* why it may not be here, or NULL */
    double share;          /* the part of the card that it takes, up to 1 */
    double cpus;
    struct schedule_quota least; /* it goes before its peers while the card runs fewer */
    struct schedule_quota most;
};

struct schedule_task {
    int64_t id;
    enum task_phase phase; /* from TASK_READY to TASK_FINISHING */
    int card;              /* where it is, unless ready */
    int home;              /* where it last ran, or SCHEDULE_NO_CARD */
    int project, app;      /* numbered from 0; no two projects have an application's number in common */
    bool local;
    bool alone;      /* it must have a card to itself */
    bool preparable; /* its runner can read it ahead */
    bool suspended;
    bool unsaved;    /* a stop would lose work just now, so a change of rules waits for it */
    bool at_risk;    /* by its source's forecast of the whole queue; such a task displaces others */
    bool weighed;    /* its application takes turns with others to start, by `usage` */
    double usage;    /* its application's GPU time, divided by its weight */
    double priority; /* of its project; higher goes first */
    double deadline; /* on the clock of `now`, or 0 */
    double remaining_s;
    double memory_bytes;                /* of its card */
    double host_bytes;                  /* of the host's memory, while it runs */
    struct schedule_quota most;         /* on the whole host */
    const char *deferral;               /* why it may start nowhere just now, or NULL */
    const char *const *barred;          /* NULL, or for each card: why it may not start there, or NULL */
    const struct schedule_terms *terms; /* NULL, or one for each card */

    const char *waiting; /* set by scheduler_decide(): why it does not run, if it is ready or prepared */
};

/* The tasks that are on cards, oldest first, and enough of the ready ones to fill them. */
struct schedule {
    double now;
    struct schedule_card *cards;
    int card_count;
    struct schedule_task *tasks;
    int task_count;
    int cores;         /* the processor's tasks get those that the cards' tasks have not reserved */
    const bool *apart; /* NULL, or app_count squared, symmetric: these two never share a card */
    int app_count;
    double host_bytes; /* what the running tasks may use of the host's memory */
};

struct schedule_decision {
    int64_t task;
    enum task_phase phase; /* TASK_PREPARED, TASK_RUNNING or TASK_STOPPING */
    int card;
};

/* Returns an array of struct schedule_decision, and leaves the schedule as it will be once they are carried
 * out. */
GArray *scheduler_decide(struct schedule *schedule);
