#include "client/scheduler/plan.h"

#include <math.h>

/* Three thirds must make no more than a whole. */
#define ROUNDING 1e-6

static const char no_room[] = "the card has no room for another task just now";
static const char no_memory[] = "the next task does not fit in the card's memory";
static const char no_host_memory[] = "the next task does not fit in the host's memory";
static const char no_place[] = "the card has no place free";

void plan_open(struct plan *plan, struct schedule *schedule)
{
    *plan = (struct plan){schedule,
                          schedule->tasks,
                          schedule->tasks + schedule->task_count,
                          g_new0(struct load, schedule->card_count + 1),
                          g_new0(bool, schedule->task_count + 1),
                          g_array_new(FALSE, FALSE, sizeof(struct schedule_decision))};
    for (int card = 0; card < schedule->card_count; card++)
        plan->loads[card].tasks = g_ptr_array_new();
    for (struct schedule_task *task = plan->first; task < plan->end; task++)
        if (task->phase != TASK_READY)
            g_ptr_array_add(plan->loads[task->card].tasks, task);
}

GArray *plan_close(struct plan *plan)
{
    for (int card = 0; card < plan->schedule->card_count; card++)
        g_ptr_array_unref(plan->loads[card].tasks);
    g_free(plan->loads);
    g_free(plan->away);
    return plan->decisions;
}

void plan_withdraw_promise(struct plan *plan, const struct schedule_task *task)
{
    for (int card = 0; card < plan->schedule->card_count; card++)
        if (plan->loads[card].waits_for == task)
            plan->loads[card] = (struct load){plan->loads[card].tasks};
}

void plan_decide(struct plan *plan, struct schedule_task *task, enum task_phase phase, int card)
{
    plan_withdraw_promise(plan, task);
    if (task->phase == TASK_READY)
        g_ptr_array_add(plan->loads[card].tasks, task);
    task->phase = phase;
    task->card = card;
    struct schedule_decision decision = {task->id, phase, card};
    g_array_append_val(plan->decisions, decision);
}

void plan_set_away(const struct plan *plan, const struct schedule_task *task, bool away)
{
    plan->away[task - plan->first] = away;
}

const struct schedule_terms *plan_terms(const struct schedule_task *task, int card)
{
    static const struct schedule_terms none;
    return task->terms ? &task->terms[card] : &none;
}

static double share_of(const struct plan *plan, const struct schedule_task *task, int card)
{
    double share = plan_terms(task, card)->share;
    return share > 0 ? share : 1.0 / plan->schedule->cards[card].places;
}

static double cpus_of(const struct plan *plan, const struct schedule_task *task, int card)
{
    return fmax(plan_terms(task, card)->cpus, plan->schedule->cards[card].slow);
}

static void count_kin(struct schedule_quota *kin, const struct schedule_task *a,
                      const struct schedule_task *b)
{
    kin->app += a && a->app == b->app;
    kin->project += a && a->project == b->project;
}

struct census plan_census(const struct plan *plan, const struct schedule_task *task, int card)
{
    const struct schedule *schedule = plan->schedule;
    const GPtrArray *tasks = plan->loads[card].tasks;
    struct census census = {0};
    for (unsigned i = 0; i < tasks->len; i++) {
        const struct schedule_task *other = tasks->pdata[i];
        if (other == task || plan->away[other - plan->first])
            continue;
        census.placed++;
        census.memory_bytes += other->memory_bytes;
        census.exclusive |= other->alone;
        if (other->phase == TASK_PREPARED) {
            census.prepared++;
            count_kin(&census.kin_prepared, task, other);
        } else if (other->phase != TASK_FINISHING) {
            census.running++;
            count_kin(&census.kin_running, task, other);
            census.share += share_of(plan, other, card);
            census.host_bytes += other->host_bytes;
            census.urgent_host_bytes += other->at_risk ? other->host_bytes : 0;
            census.cpus += cpus_of(plan, other, card);
            census.foe |=
                task && schedule->apart && schedule->apart[task->app * schedule->app_count + other->app];
        }
    }
    return census;
}

const char *plan_bars_anyway(const struct plan *plan, const struct schedule_task *task, int card)
{
    const struct schedule_card *spec = &plan->schedule->cards[card];
    if (spec->obstacle || spec->closed)
        return spec->obstacle ? spec->obstacle : spec->closed;
    if (task->suspended)
        return "the ready tasks are suspended";
    if (task->deferral)
        return task->deferral;
    if (plan_terms(task, card)->exclusion)
        return plan_terms(task, card)->exclusion;
    return task->barred ? task->barred[card] : NULL;
}

static const char *bars_coming(const struct plan *plan, const struct schedule_task *task, int card)
{
    const struct schedule_card *spec = &plan->schedule->cards[card];
    const struct load *load = &plan->loads[card];
    struct census census = plan_census(plan, task, card);
    if (census.exclusive)
        return "a task that must run alone has the card";
    if (census.placed >= spec->room)
        return no_room;
    double memory_bytes = fmax(spec->memory_bytes, census.placed ? 0 : spec->memory_alone_bytes);
    if (spec->memory_bytes > 0 && task->memory_bytes > 0 &&
        census.memory_bytes + task->memory_bytes > memory_bytes)
        return no_memory;
    if (load->waits_for && load->waits_for != task)
        return load->frozen ? "the card is being cleared for a task that goes first"
                            : "a task that must run alone is next";
    for (int other = 0; other < plan->schedule->card_count; other++)
        if (other != card && plan->loads[other].waits_for == task &&
            (plan->loads[other].frozen || census.placed))
            return "the ready tasks are promised to other cards";
    return NULL;
}

const char *plan_bars_entry(const struct plan *plan, const struct schedule_task *task, int card)
{
    const char *reason = plan_bars_anyway(plan, task, card);
    return reason ? reason : bars_coming(plan, task, card);
}

static bool is_reached(struct schedule_quota most, struct schedule_quota count)
{
    return (most.app && count.app >= most.app) || (most.project && count.project >= most.project);
}

/* A card's task never waits for a core: it is the processor's tasks that make way for whole ones. */
static const char *bars_on_host(const struct plan *plan, const struct schedule_task *task, int card)
{
    const struct schedule *schedule = plan->schedule;
    if (!task->most.app && !task->most.project && !schedule->cards[card].slow)
        return NULL;
    struct schedule_quota kin = {0};
    double reserved = 0, wanted = cpus_of(plan, task, card);
    for (int other = 0; other < schedule->card_count; other++) {
        struct census census = plan_census(plan, task, other);
        kin.app += census.kin_running.app;
        kin.project += census.kin_running.project;
        *(schedule->cards[other].slow ? &wanted : &reserved) += census.cpus;
    }
    if (is_reached(task->most, kin))
        return "max_concurrent allows no more of the ready tasks on this host";
    reserved = floor(reserved + ROUNDING);
    if (schedule->cards[card].slow && reserved > 0 && reserved + wanted > schedule->cores + ROUNDING)
        return "the cards' tasks have reserved the free cores";
    return NULL;
}

/* One task always runs, whatever it needs. One at risk counts only others at risk, and the rest
 * then make way. */
static bool overfills_host(const struct plan *plan, const struct schedule_task *task)
{
    if (task->host_bytes <= 0)
        return false;
    double others = 0;
    for (int card = 0; card < plan->schedule->card_count; card++) {
        struct census census = plan_census(plan, task, card);
        others += task->at_risk ? census.urgent_host_bytes : census.host_bytes;
    }
    return others > 0 && others + task->host_bytes > plan->schedule->host_bytes;
}

const char *plan_bars_company(const struct plan *plan, const struct schedule_task *task, int card)
{
    struct census census = plan_census(plan, task, card);
    if (census.share + share_of(plan, task, card) > 1 + ROUNDING)
        return no_place;
    if (is_reached(plan_terms(task, card)->most, census.kin_running))
        return "max_per_gpu allows no more of the ready tasks on the card";
    if (census.foe)
        return "never_with keeps the ready tasks from one that runs on the card";
    return overfills_host(plan, task) ? no_host_memory : bars_on_host(plan, task, card);
}

const char *plan_bars_start(const struct plan *plan, const struct schedule_task *task, int card)
{
    const struct load *load = &plan->loads[card];
    const char *reason = plan_bars_anyway(plan, task, card);
    if (!reason)
        reason = plan_bars_company(plan, task, card);
    bool is_in = task->phase == TASK_PREPARED && task->card == card;
    if (reason || (is_in && (!load->frozen || load->waits_for == task)))
        return reason;
    return bars_coming(plan, task, card);
}

bool plan_is_memory(const char *reason)
{
    return reason == no_memory || reason == no_host_memory || reason == no_room;
}

bool plan_is_full(const char *reason)
{
    return reason == no_place;
}
