/* Which task runs where. A pure function of the state and the time: it knows no source, runner or clock. */
#pragma once

#include "client/core/task.h"

#define SCHEDULE_NO_CARD (-1)

struct schedule_card {
    const char *obstacle; /* why nothing may run here, or NULL */
    int places;           /* tasks that may run at once; as many more may be prepared */
    int room;             /* the most tasks that it can hold in all, running or prepared */
    double memory_bytes;  /* 0 if unknown */
    bool slow;            /* it takes no task that another card has prepared */

    const char *idle_reason; /* set by scheduler_decide(): why nothing runs here, or NULL */
};

struct schedule_task {
    int64_t id;
    enum task_phase phase; /* from TASK_READY to TASK_FINISHING */
    int card;              /* where it is, unless ready */
    int home;              /* where it last ran, or SCHEDULE_NO_CARD */
    bool local;
    bool alone;      /* it must have a card to itself */
    bool preparable; /* its runner can read it ahead */
    bool suspended;
    bool at_risk;    /* by its source's forecast of the whole queue; such a task displaces others */
    double priority; /* of its project; higher goes first */
    double deadline; /* on the clock of `now`, or 0 */
    double remaining_s;
    double memory_bytes;
    const char *deferral;      /* why it may start nowhere just now, or NULL */
    const char *const *barred; /* NULL, or for each card: why it may not start there, or NULL */
};

/* The tasks that are on cards, and enough of the ready ones to fill them. */
struct schedule {
    double now;
    struct schedule_card *cards;
    int card_count;
    struct schedule_task *tasks;
    int task_count;
};

struct schedule_decision {
    int64_t task;
    enum task_phase phase; /* TASK_PREPARED, TASK_RUNNING or TASK_STOPPING */
    int card;
};

/* Returns an array of struct schedule_decision, and leaves the schedule as it will be once they are carried
 * out. */
GArray *scheduler_decide(struct schedule *schedule);
