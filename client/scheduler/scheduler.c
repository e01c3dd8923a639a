#include "client/scheduler/scheduler.h"

#include <math.h>

/* A deadline is at risk when less is left than this, plus twice the time that the task still needs. */
#define DEADLINE_MARGIN_S (6 * 3600.0)

enum rank { RANK_AT_RISK, RANK_LOCAL, RANK_PROJECT };

struct load {
    int running, prepared, held;
    double memory_bytes;
    bool exclusive;                  /* it holds a task that must be alone */
    struct schedule_task *waits_for; /* it is being emptied for such a task */
};

struct plan {
    struct schedule *schedule;
    struct schedule_task *first, *end;
    struct load *loads;
    GArray *decisions;
};

static void count(struct plan *plan, const struct schedule_task *task, int sign)
{
    if (task->phase == TASK_READY)
        return;
    struct load *load = &plan->loads[task->card];
    load->exclusive |= task->alone;
    load->held += sign;
    load->prepared += sign * (task->phase == TASK_PREPARED);
    load->running += sign * (task->phase == TASK_RUNNING || task->phase == TASK_STOPPING);
    load->memory_bytes += sign * task->memory_bytes;
}

static void decide(struct plan *plan, struct schedule_task *task, enum task_phase phase, int card)
{
    count(plan, task, -1);
    task->phase = phase;
    task->card = card;
    count(plan, task, +1);
    struct schedule_decision decision = {task->id, phase, card};
    g_array_append_val(plan->decisions, decision);
}

static enum rank rank(const struct plan *plan, const struct schedule_task *task)
{
    if (task->at_risk)
        return RANK_AT_RISK;
    if (task->deadline > 0 &&
        task->deadline - plan->schedule->now < DEADLINE_MARGIN_S + 2 * task->remaining_s)
        return RANK_AT_RISK;
    return task->local ? RANK_LOCAL : RANK_PROJECT;
}

static bool goes_before(const struct plan *plan, const struct schedule_task *a, const struct schedule_task *b)
{
    if (rank(plan, a) != rank(plan, b))
        return rank(plan, a) < rank(plan, b);
    if (rank(plan, a) == RANK_AT_RISK && a->deadline != b->deadline)
        return a->deadline < b->deadline;
    if (a->phase != b->phase)
        return a->phase == TASK_PREPARED;
    if ((a->home == SCHEDULE_NO_CARD) != (b->home == SCHEDULE_NO_CARD))
        return b->home == SCHEDULE_NO_CARD;
    if (a->priority != b->priority)
        return a->priority > b->priority;
    double due_a = a->deadline > 0 ? a->deadline : INFINITY, due_b = b->deadline > 0 ? b->deadline : INFINITY;
    return due_a != due_b ? due_a < due_b : a->id < b->id;
}

static bool has_place(const struct plan *plan, int card)
{
    const struct schedule_card *spec = &plan->schedule->cards[card];
    return !spec->obstacle && !plan->loads[card].exclusive && plan->loads[card].running < spec->places;
}

/* Why a task may not come to a card as it is loaded now, or NULL. Every rule of admission belongs here. */
static const char *objection(const struct plan *plan, const struct schedule_task *task, int card)
{
    const struct schedule_card *spec = &plan->schedule->cards[card];
    const struct load *load = &plan->loads[card];
    if (task->suspended)
        return "the ready tasks are suspended";
    if (task->deferral)
        return task->deferral;
    if (task->barred && task->barred[card])
        return task->barred[card];
    if (load->held >= spec->room)
        return "it has no room for another task just now";
    if (spec->memory_bytes > 0 && load->memory_bytes + task->memory_bytes > spec->memory_bytes)
        return "no ready task fits in its memory";
    if (load->waits_for)
        return "a task that must run alone is next";
    for (int other = 0; other < plan->schedule->card_count; other++)
        if (plan->loads[other].waits_for == task)
            return "the ready tasks are promised to other cards";
    return NULL;
}

static bool is_expected_home(const struct plan *plan, const struct schedule_task *task, int card)
{
    return task->home != SCHEDULE_NO_CARD && task->home != card && has_place(plan, task->home) &&
           !objection(plan, task, task->home) && (!task->alone || !plan->loads[task->home].held);
}

/* The task that should be next to enter `phase` on a card. */
static struct schedule_task *next_task(const struct plan *plan, int card, enum task_phase phase)
{
    struct schedule_task *best = NULL;
    for (struct schedule_task *task = plan->first; task < plan->end; task++) {
        bool candidate = task->phase == TASK_READY
                             ? !objection(plan, task, card) && !is_expected_home(plan, task, card) &&
                                   (phase == TASK_RUNNING || task->preparable)
                             : task->phase == TASK_PREPARED && task->card == card && phase == TASK_RUNNING;
        if (candidate && (!best || goes_before(plan, task, best)))
            best = task;
    }
    return best;
}

static bool start_one(struct plan *plan, int card)
{
    struct schedule_task *task = has_place(plan, card) ? next_task(plan, card, TASK_RUNNING) : NULL;
    if (!task)
        return false;
    if (task->alone && plan->loads[card].held)
        plan->loads[card].waits_for = task;
    else
        decide(plan, task, TASK_RUNNING, card);
    return true;
}

static bool prepare_one(struct plan *plan, int card)
{
    const struct schedule_card *spec = &plan->schedule->cards[card];
    struct load *load = &plan->loads[card];
    struct schedule_task *task =
        spec->obstacle || load->exclusive ? NULL : next_task(plan, card, TASK_PREPARED);
    if (!task)
        return false;
    if (task->alone) {
        load->waits_for = task;
        return false;
    }
    if (load->prepared < spec->places) {
        decide(plan, task, TASK_PREPARED, card);
        return true;
    }
    for (struct schedule_task *lesser = plan->first; lesser < plan->end; lesser++) {
        if (lesser->phase == TASK_PREPARED && lesser->card == card && rank(plan, lesser) > rank(plan, task)) {
            decide(plan, lesser, TASK_STOPPING, card);
            return true;
        }
    }
    return false;
}

/* A card at a time, so that a short queue is spread over all of them. */
static void deal(struct plan *plan, bool (*step)(struct plan *plan, int card))
{
    for (bool moved = true; moved;) {
        moved = false;
        for (int card = 0; card < plan->schedule->card_count; card++)
            moved |= step(plan, card);
    }
}

/* Clears cards that may not be used, and takes the newest tasks off those that run too many. */
static void evict(struct plan *plan)
{
    for (int card = 0; card < plan->schedule->card_count; card++) {
        const struct schedule_card *spec = &plan->schedule->cards[card];
        int kept = 0;
        for (struct schedule_task *task = plan->first; task < plan->end; task++) {
            if ((task->phase != TASK_RUNNING && task->phase != TASK_PREPARED) || task->card != card)
                continue;
            if (spec->obstacle || task->suspended || (task->phase == TASK_RUNNING && ++kept > spec->places))
                decide(plan, task, TASK_STOPPING, card);
        }
    }
}

/* A task at risk takes the place of the one with the most time to spare. One at a time: its return brings the
 * next decision. */
static void displace(struct plan *plan)
{
    for (struct schedule_task *task = plan->first; task < plan->end; task++) {
        if (task->phase == TASK_STOPPING)
            return;
    }
    struct schedule_task *victim = NULL;
    for (int card = 0; card < plan->schedule->card_count; card++) {
        const struct schedule_task *urgent = next_task(plan, card, TASK_RUNNING);
        for (struct schedule_task *task = plan->first; urgent && urgent->at_risk && task < plan->end;
             task++) {
            bool yields = rank(plan, task) != RANK_AT_RISK || task->deadline > urgent->deadline;
            if (task->phase == TASK_RUNNING && task->card == card && yields &&
                (!victim || goes_before(plan, victim, task)))
                victim = task;
        }
    }
    if (victim)
        decide(plan, victim, TASK_STOPPING, victim->card);
}

/* When the queue runs dry, a task prepared on a full card is let go for a card with a free place. One at a
 * time: its return brings the next decision. */
static void rebalance(struct plan *plan)
{
    for (struct schedule_task *task = plan->first; task < plan->end; task++) {
        if (task->phase == TASK_STOPPING)
            return;
    }
    for (int card = 0; card < plan->schedule->card_count; card++) {
        if (!has_place(plan, card) || plan->schedule->cards[card].slow)
            continue;
        for (struct schedule_task *task = plan->first; task < plan->end; task++) {
            if (task->phase == TASK_PREPARED && task->card != card && !objection(plan, task, card)) {
                decide(plan, task, TASK_STOPPING, task->card);
                return;
            }
        }
    }
}

static const char *idle_reason(const struct plan *plan, int card)
{
    if (plan->schedule->cards[card].obstacle)
        return plan->schedule->cards[card].obstacle;
    if (plan->loads[card].running)
        return NULL;
    if (plan->loads[card].exclusive)
        return "a task that must run alone is writing its result";
    for (struct schedule_task *task = plan->first; task < plan->end; task++) {
        if (task->phase == TASK_READY && objection(plan, task, card))
            return objection(plan, task, card);
    }
    return "no task is ready";
}

GArray *scheduler_decide(struct schedule *schedule)
{
    g_autofree struct load *loads = g_new0(struct load, schedule->card_count + 1);
    struct plan plan = {schedule, schedule->tasks, schedule->tasks + schedule->task_count, loads,
                        g_array_new(FALSE, FALSE, sizeof(struct schedule_decision))};
    for (int i = 0; i < schedule->task_count; i++)
        count(&plan, &schedule->tasks[i], +1);
    evict(&plan);
    deal(&plan, start_one);
    deal(&plan, prepare_one);
    rebalance(&plan);
    displace(&plan);
    for (int card = 0; card < schedule->card_count; card++)
        schedule->cards[card].idle_reason = idle_reason(&plan, card);
    return plan.decisions;
}
