#include "client/scheduler/scheduler.h"

#include <math.h>

#include "client/scheduler/plan.h"

/* A deadline is at risk when less is left than this, plus twice the time that the task still needs. */
#define DEADLINE_MARGIN_S (6 * 3600.0)
/* Shares such as 0.33 leave this much of a card that is full. */
#define SPARE_LEAST 0.015

enum rank { RANK_AT_RISK, RANK_LOCAL, RANK_PROJECT, RANKS };

static enum rank rank(const struct plan *plan, const struct schedule_task *task)
{
    if (task->at_risk)
        return RANK_AT_RISK;
    if (task->deadline > 0 &&
        task->deadline - plan->schedule->now < DEADLINE_MARGIN_S + 2 * task->remaining_s)
        return RANK_AT_RISK;
    return task->local ? RANK_LOCAL : RANK_PROJECT;
}

/* A task's claim to enter a phase on a card. Figures are compared in order, and the least goes first. */
struct claim {
    struct schedule_task *task;
    double figures[12];
};

static struct claim claim_of(const struct plan *plan, struct schedule_task *task, int card,
                             enum task_phase phase)
{
    struct census census = plan_census(plan, task, card);
    struct schedule_quota kin = phase == TASK_RUNNING ? census.kin_running : census.kin_prepared;
    struct schedule_quota least = plan_terms(task, card)->least;
    double due = task->deadline > 0 ? task->deadline : INFINITY;
    return (struct claim){task,
                          {
                              rank(plan, task),
                              rank(plan, task) == RANK_AT_RISK ? due : 0,
                              !task->alone,
                              kin.app >= least.app && kin.project >= least.project,
                              isinf(task->priority),       /* a backup project only fills in */
                              task->weighed ? kin.app : 0, /* weights divide turns only among those present */
                              task->phase != TASK_PREPARED,
                              task->home == SCHEDULE_NO_CARD,
                              -task->priority,
                              task->weighed ? task->usage : 0,
                              due,
                              (double)task->id,
                          }};
}

static int compare_claims(const void *first, const void *second)
{
    const struct claim *a = first, *b = second;
    for (size_t i = 0; i < G_N_ELEMENTS(a->figures); i++)
        if (a->figures[i] != b->figures[i])
            return a->figures[i] < b->figures[i] ? -1 : 1;
    return 0;
}

static bool is_candidate(const struct schedule_task *task, int card)
{
    return task->phase == TASK_READY || (task->phase == TASK_PREPARED && task->card == card);
}

static bool can_start(const struct plan *plan, const struct schedule_task *task, int card)
{
    return !plan_bars_start(plan, task, card) && (!task->alone || !plan_census(plan, task, card).placed);
}

static bool is_expected_home(const struct plan *plan, const struct schedule_task *task, int card)
{
    return task->phase == TASK_READY && task->home != SCHEDULE_NO_CARD && task->home != card &&
           (task->alone ? !plan_bars_anyway(plan, task, task->home) : can_start(plan, task, task->home));
}

static bool may_run(const struct plan *plan, const struct schedule_task *task, int card)
{
    return plan->loads[card].waits_for != task && !plan_bars_start(plan, task, card) &&
           !is_expected_home(plan, task, card);
}

/* No more of a kind are read ahead than could run together. */
static bool may_be_prepared(const struct plan *plan, const struct schedule_task *task, int card)
{
    if (task->phase != TASK_READY || !task->preparable || plan->loads[card].waits_for ||
        plan_bars_entry(plan, task, card) || is_expected_home(plan, task, card))
        return false;
    struct schedule_quota most = plan_terms(task, card)->most,
                          kin = plan_census(plan, task, card).kin_prepared;
    return (!most.app || kin.app < most.app) && (!most.project || kin.project < most.project);
}

typedef bool task_test(const struct plan *plan, const struct schedule_task *task, int card);

/* Of the tasks down to a rank that pass a test, the one that should be next to enter `phase` on a card. */
static struct schedule_task *next_task(const struct plan *plan, int card, enum task_phase phase,
                                       enum rank lowest, task_test *passes)
{
    struct claim best = {0};
    for (struct schedule_task *task = plan->first; task < plan->end; task++) {
        if (!is_candidate(task, card) || rank(plan, task) > lowest || !passes(plan, task, card))
            continue;
        struct claim claim = claim_of(plan, task, card, phase);
        if (!best.task || compare_claims(&claim, &best) < 0)
            best = claim;
    }
    return best.task;
}

static bool start_one(struct plan *plan, int card, enum rank lowest)
{
    struct schedule_task *task = next_task(plan, card, TASK_RUNNING, lowest, may_run);
    if (!task)
        return false;
    if (can_start(plan, task, card))
        plan_decide(plan, task, TASK_RUNNING, card);
    else
        plan->loads[card].waits_for = task;
    return true;
}

static bool prepare_one(struct plan *plan, int card, enum rank lowest)
{
    struct schedule_task *task = next_task(plan, card, TASK_PREPARED, lowest, may_be_prepared);
    if (!task)
        return false;
    if (task->alone) {
        plan->loads[card].waits_for = task;
        return false;
    }
    if (plan_census(plan, NULL, card).prepared < plan->schedule->cards[card].places) {
        plan_decide(plan, task, TASK_PREPARED, card);
        return true;
    }
    for (struct schedule_task *lesser = plan->first; lesser < plan->end; lesser++) {
        if (lesser->phase == TASK_PREPARED && lesser->card == card && rank(plan, lesser) > rank(plan, task)) {
            plan_decide(plan, lesser, TASK_STOPPING, card);
            return true;
        }
    }
    return false;
}

/* The card with the least to do, of those not passed over; or SCHEDULE_NO_CARD. */
static int emptiest(const struct plan *plan, const bool *passed)
{
    int best = SCHEDULE_NO_CARD;
    double least = INFINITY;
    for (int card = 0; card < plan->schedule->card_count; card++) {
        struct census census = plan_census(plan, NULL, card);
        double load = census.share + (double)census.prepared / plan->schedule->cards[card].places;
        if (!passed[card] && load < least) {
            least = load;
            best = card;
        }
    }
    return best;
}

/* A task at a time to the emptiest card, so that a short queue is spread over all, however slowly it comes.
 */
static void deal(struct plan *plan, bool (*step)(struct plan *plan, int card, enum rank lowest),
                 enum rank lowest)
{
    for (bool moved = true; moved;) {
        g_autofree bool *passed = g_new0(bool, plan->schedule->card_count + 1);
        moved = false;
        for (int card; (card = emptiest(plan, passed)) != SCHEDULE_NO_CARD;) {
            passed[card] = !step(plan, card, lowest);
            moved |= !passed[card];
        }
    }
}

static void set_all_away(const struct plan *plan, bool away)
{
    for (const struct schedule_task *task = plan->first; task < plan->end; task++)
        plan_set_away(plan, task, away);
}

static void keep_or_evict(struct plan *plan, struct schedule_task *task)
{
    const struct schedule_card *spec = &plan->schedule->cards[task->card];
    bool runs = task->phase == TASK_RUNNING;
    bool breaks_rule = plan_terms(task, task->card)->exclusion ||
                       (runs ? plan_bars_company(plan, task, task->card) : spec->closed);
    if (spec->obstacle || task->suspended || (breaks_rule && !task->unsaved))
        plan_decide(plan, task, TASK_STOPPING, task->card);
    else if (!breaks_rule)
        plan_set_away(plan, task, false);
}

/* Admits the tasks afresh, the urgent and the oldest first, and stops those that the rules no longer allow.
 */
static void evict(struct plan *plan)
{
    set_all_away(plan, true);
    for (int slow = 0; slow < 2; slow++)
        for (enum rank turn = 0; turn < RANKS; turn++)
            for (struct schedule_task *task = plan->first; task < plan->end; task++)
                if ((task->phase == TASK_RUNNING || task->phase == TASK_PREPARED) &&
                    rank(plan, task) == turn && plan->schedule->cards[task->card].slow == slow)
                    keep_or_evict(plan, task);
    set_all_away(plan, false);
}

/* A task at risk displaces those with more time to spare. Any task displaces those of a lower rank when one
 * more of them would otherwise start before it, which could go on for ever. And one that must be alone
 * displaces its peers, who would else keep the card nearly empty until they ended. */
static bool yields(const struct plan *plan, const struct schedule_task *task,
                   const struct schedule_task *urgent)
{
    if (task->phase != TASK_RUNNING)
        return task != urgent;
    if (urgent->alone && !task->alone && rank(plan, task) != RANK_AT_RISK &&
        rank(plan, task) >= rank(plan, urgent))
        return true;
    if (rank(plan, task) > rank(plan, urgent))
        return urgent->at_risk || plan->loads[task->card].overtaken;
    return urgent->at_risk && task->deadline > urgent->deadline;
}

static void set_yielders_away(const struct plan *plan, const struct schedule_task *urgent, int card,
                              bool away)
{
    const GPtrArray *tasks = plan->loads[card].tasks;
    for (unsigned i = 0; i < tasks->len; i++)
        plan_set_away(plan, tasks->pdata[i], away && yields(plan, tasks->pdata[i], urgent));
}

static bool could_displace(const struct plan *plan, const struct schedule_task *task, int card)
{
    if (task->alone && is_expected_home(plan, task, card))
        return false;
    set_yielders_away(plan, task, card, true);
    bool fits = can_start(plan, task, card);
    set_yielders_away(plan, task, card, false);
    return fits;
}

/* Stops the fewest tasks that keep the next one off a card, and holds the card for it until they have left.
 */
static void clear_for(struct plan *plan, const struct schedule_task *urgent, int card)
{
    struct load *load = &plan->loads[card];
    g_autoptr(GArray) claims = g_array_new(FALSE, FALSE, sizeof(struct claim));
    for (unsigned i = 0; i < load->tasks->len; i++) {
        struct claim claim = claim_of(plan, load->tasks->pdata[i], card, TASK_RUNNING);
        if ((claim.task->phase == TASK_RUNNING || claim.task->phase == TASK_PREPARED) &&
            yields(plan, claim.task, urgent))
            g_array_append_val(claims, claim);
    }
    g_array_sort(claims, compare_claims);
    set_yielders_away(plan, urgent, card, true);
    for (unsigned i = 0; i < claims->len; i++) {
        struct schedule_task *task = g_array_index(claims, struct claim, i).task;
        plan_set_away(plan, task, false);
        if (can_start(plan, urgent, card))
            continue;
        plan_set_away(plan, task, true);
        if (!task->unsaved || urgent->at_risk)
            plan_decide(plan, task, TASK_STOPPING, card);
    }
    set_all_away(plan, false);
    plan_withdraw_promise(plan, urgent);
    load->waits_for = urgent;
    load->frozen = true;
}

/* Where a task can start at once: at home, else on `card`, else anywhere; or SCHEDULE_NO_CARD. */
static int place_for(const struct plan *plan, const struct schedule_task *task, int card)
{
    for (int i = -2; i < plan->schedule->card_count; i++) {
        int other = i == -2 ? task->home : (i == -1 ? card : i);
        if (other != SCHEDULE_NO_CARD && is_candidate(task, other) && can_start(plan, task, other))
            return other;
    }
    return SCHEDULE_NO_CARD;
}

static bool is_pressing(const struct plan *plan, const struct schedule_task *task, int card)
{
    return (task->at_risk || task->alone) && !plan->loads[card].frozen && could_displace(plan, task, card);
}

/* Tasks that can displace others are served first, and in order over all cards, or those others would start
 * only to be stopped, again and again. */
static bool serve_one(struct plan *plan, enum rank lowest)
{
    struct claim best = {0};
    int best_card = 0;
    for (int card = 0; card < plan->schedule->card_count; card++) {
        struct schedule_task *task = next_task(plan, card, TASK_RUNNING, lowest, is_pressing);
        struct claim claim = task ? claim_of(plan, task, card, TASK_RUNNING) : best;
        if (!best.task || compare_claims(&claim, &best) < 0) {
            best = claim;
            best_card = card;
        }
    }
    if (!best.task)
        return false;
    int place = place_for(plan, best.task, best_card);
    if (place == SCHEDULE_NO_CARD)
        clear_for(plan, best.task, best_card);
    else
        plan_decide(plan, best.task, TASK_RUNNING, place);
    return true;
}

static void make_room(struct plan *plan, int card, enum rank lowest)
{
    struct load *load = &plan->loads[card];
    if (load->frozen)
        return;
    load->overtaken = next_task(plan, card, TASK_RUNNING, RANK_PROJECT, may_run) != NULL;
    const struct schedule_task *next = next_task(plan, card, TASK_RUNNING, lowest, could_displace);
    if (next)
        clear_for(plan, next, card);
    load->overtaken = false;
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
        for (struct schedule_task *task = plan->first; task < plan->end; task++) {
            if (task->phase == TASK_PREPARED && task->card != card && !plan->schedule->cards[card].slow &&
                could_displace(plan, task, card)) {
                plan_decide(plan, task, TASK_STOPPING, task->card);
                return;
            }
        }
    }
}

static const char *why_not(const struct plan *plan, const struct schedule_task *task, int card)
{
    const char *reason = plan_bars_start(plan, task, card);
    return reason ? reason : "a task that must run alone is next";
}

static void explain_card(const struct plan *plan, int card)
{
    struct schedule_card *spec = &plan->schedule->cards[card];
    const char *reason = spec->obstacle ? spec->obstacle : spec->closed;
    spec->out_of_memory = false;
    for (const struct schedule_task *task = plan->first; task < plan->end; task++) {
        const char *own = is_candidate(task, card) ? why_not(plan, task, card) : NULL;
        spec->out_of_memory |= plan_is_memory(own);
        if (own && (!reason || plan_is_full(reason)))
            reason = own;
    }
    if (!reason)
        reason = "no task is ready";
    else if (plan_is_full(reason))
        reason = "the ready tasks need a larger share of the card than is free";
    struct census census = plan_census(plan, NULL, card);
    spec->idle_reason = census.running && !spec->obstacle ? NULL : reason;
    spec->spare_reason = census.share < 1 - SPARE_LEAST ? reason : NULL;
}

/* A card that could take it says more than one that never would. */
static const char *why_waiting(const struct plan *plan, const struct schedule_task *task)
{
    int chosen = task->card;
    for (int card = plan->schedule->card_count; task->phase == TASK_READY && card-- > 0;) {
        bool never = plan->schedule->cards[card].obstacle || plan_terms(task, card)->exclusion ||
                     (task->barred && task->barred[card]);
        if (chosen == SCHEDULE_NO_CARD || !never || plan->schedule->cards[chosen].obstacle)
            chosen = card;
    }
    return chosen == SCHEDULE_NO_CARD ? "there is no card" : why_not(plan, task, chosen);
}

GArray *scheduler_decide(struct schedule *schedule)
{
    struct plan plan;
    plan_open(&plan, schedule);
    evict(&plan);
    for (enum rank lowest = 0; lowest < RANKS; lowest++) {
        while (serve_one(&plan, lowest))
            continue;
        deal(&plan, start_one, lowest);
        for (int card = 0; card < schedule->card_count; card++)
            make_room(&plan, card, lowest);
    }
    deal(&plan, prepare_one, RANK_PROJECT);
    rebalance(&plan);
    for (int card = 0; card < schedule->card_count; card++)
        explain_card(&plan, card);
    for (struct schedule_task *task = plan.first; task < plan.end; task++)
        task->waiting = is_candidate(task, task->card) ? why_waiting(&plan, task) : NULL;
    return plan_close(&plan);
}
