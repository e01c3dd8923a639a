/* Random hosts, rules and events, from fixed seeds. After each event the scheduler runs until it is content,
 * and the outcome is held against a plain statement of the rules. PULSARD_SEED runs one seed alone. */
#include "tests/unit/unit.h"

#include <math.h>

#include "client/scheduler/scheduler.h"

enum { SEEDS = 600, EVENTS = 60, CARDS = 4, APPS = 4, TASKS = 28, ROUND_LIMIT = 40 };

#define NOW 1e9
#define DAY 86400.0

struct world {
    guint32 seed;
    GRand *random;
    struct schedule schedule;
    struct schedule_card cards[CARDS];
    struct schedule_task tasks[TASKS];
    struct schedule_terms terms[APPS][CARDS];
    struct schedule_quota most[APPS];
    double memory[APPS];
    bool apart[APPS * APPS];
    int64_t last_id;
};

#define HOLD(world, condition)                                                                               \
    do {                                                                                                     \
        if (!(condition))                                                                                    \
            fail_msg("with PULSARD_SEED=%u, this is false: %s", (world)->seed, #condition);                  \
    } while (0)

static int pick(struct world *world, int count)
{
    return g_rand_int_range(world->random, 0, count);
}

/* Mostly 0, which is no rule. */
static int pick_rule(struct world *world)
{
    return pick(world, 4) ? 0 : 1 + pick(world, 3);
}

static void choose_rules(struct world *world)
{
    static const double shares[] = {1, 0.6, 0.5, 0.33, 1.0 / 3, 0.25};
    for (int app = 0; app < APPS; app++) {
        bool leads = app % 2 == 0; /* two applications to a project, which must agree on its limits */
        world->most[app] = (struct schedule_quota){pick_rule(world),
                                                   leads ? pick_rule(world) : world->most[app - 1].project};
        for (int card = 0; card < CARDS; card++)
            world->terms[app][card] = (struct schedule_terms){
                .exclusion = pick(world, 8) ? NULL : "excluded",
                .share = shares[pick(world, G_N_ELEMENTS(shares))],
                .least = {pick_rule(world)},
                .most = {pick_rule(world),
                         leads ? pick_rule(world) : world->terms[app - 1][card].most.project}};
        for (int other = 0; other < app; other++)
            world->apart[app * APPS + other] = world->apart[other * APPS + app] = pick(world, 5) == 0;
    }
    for (int i = 0; i < TASKS; i++)
        world->tasks[i].most = world->most[world->tasks[i].app];
}

static void renew(struct world *world, struct schedule_task *task)
{
    int app = pick(world, APPS);
    bool at_risk = app >= 2 && pick(world, 10) == 0;
    *task = (struct schedule_task){.id = ++world->last_id,
                                   .phase = TASK_READY,
                                   .card = SCHEDULE_NO_CARD,
                                   .home = SCHEDULE_NO_CARD,
                                   .project = app / 2,
                                   .app = app,
                                   .local = app < 2,
                                   .weighed = app < 2,
                                   .preparable = app != 3,
                                   .at_risk = at_risk,
                                   .deadline = app < 2 ? 0 : NOW + DAY * (1 + pick(world, 9)),
                                   .memory_bytes = world->memory[app],
                                   .most = world->most[app],
                                   .terms = world->terms[app]};
}

static void create(struct world *world, guint32 seed)
{
    *world = (struct world){.seed = seed, .random = g_rand_new_with_seed(seed)};
    int cards = 1 + pick(world, CARDS), tasks = 1 + pick(world, TASKS);
    world->schedule = (struct schedule){NOW, world->cards, cards, world->tasks, tasks, 8, world->apart, APPS};
    for (int card = 0; card < CARDS; card++)
        world->cards[card] = (struct schedule_card){
            .places = 1 + pick(world, 4), .room = G_MAXINT, .memory_bytes = 4 + pick(world, 9)};
    for (int app = 0; app < APPS; app++)
        world->memory[app] = pick(world, 6);
    choose_rules(world);
    for (int i = 0; i < TASKS; i++)
        renew(world, &world->tasks[i]);
}

/* Whether every rule holds for `task` on a card, beside the others that run. */
static bool is_allowed(const struct world *world, const struct schedule_task *task, int card)
{
    const struct schedule_terms *terms = &task->terms[card];
    struct schedule_quota here = {1, 1}, host = {1, 1};
    double share = terms->share, memory = task->memory_bytes;
    for (const struct schedule_task *other = world->tasks; other < world->tasks + world->schedule.task_count;
         other++) {
        if (other == task || other->phase != TASK_RUNNING)
            continue;
        host.app += other->app == task->app;
        host.project += other->project == task->project;
        if (other->card != card)
            continue;
        if (task->alone || other->alone || world->apart[task->app * APPS + other->app])
            return false;
        here.app += other->app == task->app;
        here.project += other->project == task->project;
        share += other->terms[card].share;
        memory += other->memory_bytes;
    }
    return !world->cards[card].obstacle && !task->suspended && !terms->exclusion && share < 1.001 &&
           memory <= world->cards[card].memory_bytes && (!terms->most.app || here.app <= terms->most.app) &&
           (!terms->most.project || here.project <= terms->most.project) &&
           (!task->most.app || host.app <= task->most.app) &&
           (!task->most.project || host.project <= task->most.project);
}

/* Cards are cleared for a task that must be alone, so meanwhile places may idle. */
static bool is_recovering(const struct world *world)
{
    for (int i = 0; i < world->schedule.task_count; i++)
        if (world->tasks[i].alone)
            return true;
    return false;
}

static void check_round(struct world *world, const GArray *decisions)
{
    double memory[CARDS] = {0};
    for (const struct schedule_task *task = world->tasks; task < world->tasks + world->schedule.task_count;
         task++) {
        HOLD(world, task->phase != TASK_RUNNING || is_allowed(world, task, task->card));
        HOLD(world, task->phase != TASK_PREPARED || task->preparable);
        if (task->phase != TASK_READY)
            memory[task->card] += task->memory_bytes;
    }
    for (unsigned i = 0; i < decisions->len; i++) {
        struct schedule_decision decision = g_array_index(decisions, struct schedule_decision, i);
        HOLD(world, decision.phase == TASK_STOPPING || !world->cards[decision.card].closed);
    }
    for (int card = 0; card < CARDS; card++)
        HOLD(world, memory[card] <= world->cards[card].memory_bytes);
}

/* Stopped tasks come back at random moments. */
static void settle(struct world *world)
{
    for (int rounds = 0, busy = true; busy;) {
        g_autoptr(GArray) decisions = scheduler_decide(&world->schedule);
        check_round(world, decisions);
        busy = decisions->len > 0;
        rounds += busy;
        HOLD(world, rounds < ROUND_LIMIT);
        for (struct schedule_task *task = world->tasks; task < world->tasks + TASKS; task++) {
            busy |= task->phase == TASK_STOPPING;
            if (task->phase == TASK_RUNNING)
                task->home = task->card;
            if (task->phase == TASK_STOPPING && pick(world, 2)) {
                task->phase = TASK_READY;
                task->card = SCHEDULE_NO_CARD;
            }
        }
    }
}

static void check_at_rest(const struct world *world)
{
    for (int card = 0; card < world->schedule.card_count; card++) {
        bool runs = false;
        for (const struct schedule_task *task = world->tasks;
             task < world->tasks + world->schedule.task_count; task++) {
            bool waits = task->phase != TASK_RUNNING;
            runs |= !waits && task->card == card;
            HOLD(world, waits == (task->waiting != NULL));
            HOLD(world, !waits || is_recovering(world) || world->cards[card].closed ||
                            !is_allowed(world, task, card));
        }
        HOLD(world, runs == !world->cards[card].idle_reason);
    }
}

static void let_something_happen(struct world *world)
{
    struct schedule_task *task = &world->tasks[pick(world, world->schedule.task_count)];
    struct schedule_card *card = &world->cards[pick(world, CARDS)];
    switch (pick(world, 12)) {
    case 0:
        choose_rules(world);
        break;
    case 1:
        card->obstacle = pick(world, 3) ? NULL : "paused";
        break;
    case 2:
        card->closed = pick(world, 3) ? NULL : "draining";
        break;
    case 3:
        task->suspended = !task->suspended;
        break;
    case 4:
        task->at_risk = !task->local;
        break;
    case 5:
        task->alone |= task->phase == TASK_READY;
        break;
    case 6:
        for (int i = 0; i < world->schedule.task_count; i++)
            world->tasks[i].alone = false;
        break;
    default:
        for (int i = 0; i < world->schedule.task_count; i++)
            if (world->tasks[i].phase == TASK_RUNNING && pick(world, 4) == 0)
                renew(world, &world->tasks[i]);
    }
}

static void rules_hold_and_no_place_idles_while_an_allowed_task_is_ready(void **state G_GNUC_UNUSED)
{
    const char *named = g_getenv("PULSARD_SEED");
    guint32 first = named ? (guint32)g_ascii_strtoull(named, NULL, 10) : 1;
    for (guint32 seed = first; seed < first + (named ? 1 : SEEDS); seed++) {
        struct world world;
        create(&world, seed);
        for (int event = 0; event < EVENTS; event++) {
            settle(&world);
            check_at_rest(&world);
            let_something_happen(&world);
        }
        g_rand_free(world.random);
    }
}

/* One step of a card that divides its time by weight among the applications on it, as a worker does. */
static void work(struct world *world, const double *weights, double *left, double *served)
{
    int present[APPS] = {0};
    double total = 0;
    for (int i = 0; i < TASKS; i++)
        if (world->tasks[i].phase == TASK_RUNNING && !present[world->tasks[i].app]++)
            total += weights[world->tasks[i].app];
    for (int i = 0; i < TASKS; i++) {
        struct schedule_task *task = &world->tasks[i];
        double part = task->phase == TASK_RUNNING ? weights[task->app] / total / present[task->app] : 0;
        served[task->app] += part;
        task->usage = served[task->app] / weights[task->app];
        left[i] -= part;
        if (left[i] <= 0) {
            left[i] = 1 + pick(world, 1 + 3 * task->app);
            *task = (struct schedule_task){++world->last_id, TASK_READY,          SCHEDULE_NO_CARD,
                                           SCHEDULE_NO_CARD, .app = i % APPS,     .preparable = true,
                                           .weighed = true,  .usage = task->usage};
        }
    }
}

static void shares_follow_weights_whatever_the_places_and_task_lengths(void **state G_GNUC_UNUSED)
{
    enum { STEPS = 3000 };
    for (guint32 seed = 1; seed <= 12; seed++) {
        struct world world = {.seed = seed, .random = g_rand_new_with_seed(seed)};
        world.cards[0] = (struct schedule_card){.places = 1 + (int)seed % 6, .room = G_MAXINT};
        world.schedule = (struct schedule){NOW, world.cards, 1, world.tasks, TASKS};
        double weights[APPS], left[TASKS] = {0}, served[APPS] = {0}, total = 0;
        for (int app = 0; app < APPS; app++)
            total += weights[app] = 1 + pick(&world, 4);
        for (int step = 0; step <= STEPS; step++) {
            work(&world, weights, left, served);
            g_array_unref(scheduler_decide(&world.schedule));
        }
        for (int app = 0; app < APPS; app++)
            HOLD(&world, fabs(served[app] / STEPS - weights[app] / total) < 0.02);
        g_rand_free(world.random);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rules_hold_and_no_place_idles_while_an_allowed_task_is_ready),
        cmocka_unit_test(shares_follow_weights_whatever_the_places_and_task_lengths),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
