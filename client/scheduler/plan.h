/* The scheduler's working state, and every rule on what may be where. Private to the scheduler. */
#pragma once

#include "client/scheduler/scheduler.h"

struct load {
    GPtrArray *tasks;                      /* of struct schedule_task: all that are on the card */
    const struct schedule_task *waits_for; /* no other task may come, since this one is next */
    bool frozen;                           /* nor may a prepared one start meanwhile */
    bool overtaken;                        /* a task of a lower rank than is being dealt could start here */
};

struct plan {
    struct schedule *schedule;
    struct schedule_task *first, *end;
    struct load *loads;
    bool *away; /* for each task: the rules are to take it as gone from its card */
    GArray *decisions;
};

void plan_open(struct plan *plan, struct schedule *schedule);

/* Returns the decisions. */
GArray *plan_close(struct plan *plan);

void plan_decide(struct plan *plan, struct schedule_task *task, enum task_phase phase, int card);

/* No card waits for the task any more. */
void plan_withdraw_promise(struct plan *plan, const struct schedule_task *task);

void plan_set_away(const struct plan *plan, const struct schedule_task *task, bool away);

const struct schedule_terms *plan_terms(const struct schedule_task *task, int card);

/* What a card holds, apart from `task`, which may be NULL. */
struct census {
    int placed, prepared, running;
    struct schedule_quota kin_running, kin_prepared; /* of the task's application and project */
    double share, memory_bytes, cpus;
    double host_bytes, urgent_host_bytes; /* of those that run, and of those of them that are at risk */
    bool exclusive;                       /* one of them must be alone */
    bool foe;                             /* one that runs may not run with the task */
};

struct census plan_census(const struct plan *plan, const struct schedule_task *task, int card);

/* These give a reason, or NULL. Why a task may not come to a card, even an empty one; why not as it is loaded
 * now, to be prepared or to run; why the rules keep it from running beside the tasks that run now; and why it
 * may not start, for any cause. */
const char *plan_bars_anyway(const struct plan *plan, const struct schedule_task *task, int card);
const char *plan_bars_entry(const struct plan *plan, const struct schedule_task *task, int card);
const char *plan_bars_company(const struct plan *plan, const struct schedule_task *task, int card);
const char *plan_bars_start(const struct plan *plan, const struct schedule_task *task, int card);

bool plan_is_memory(const char *reason);
bool plan_is_full(const char *reason);
