/* A simulated week of work fetch, forecasts and scheduling, against servers whose estimates are wrong. */
#include "tests/unit/unit.h"

#include <math.h>

#include "client/boinc/backoff.h"
#include "client/scheduler/scheduler.h"
#include "client/sources/boinc/estimate.h"
#include "client/sources/boinc/fetch.h"

enum {
    CARDS = 3,
    PROJECTS = 3,
    MAX_TASKS = 1000,
    HOUR = 3600,
    DAY = 24 * HOUR,
    STEP_S = 60,
    BUFFER_S = 4 * HOUR
};

struct card {
    const char *model;
    enum boinc_resource resource;
    double speed; /* work a second */
    int places;
};

struct server {
    double share, work, deadline_s;
    double optimism; /* its estimate over the truth on a card of speed 1 */
    bool cards[CARDS];
    int cap;
    double down_from, down_until;
    double bad_s; /* for so long each day, it sends tasks that fail in their first minute */

    json_t *speeds;
    double usage, done, next_contact;
    int failures; /* of tasks, since the latest contact */
    double shunned_until;
};

struct job {
    int project;
    enum boinc_resource resource;
    double work, done, used_s;
    bool bad;
    int bound_to; /* the card on which it started, or -1 */
    struct schedule_task task;
};

struct world {
    const struct card *cards;
    int card_count, project_count, job_count;
    struct server servers[PROJECTS];
    struct job jobs[MAX_TASKS];
    GRand *random;
    double spread; /* of the tasks' sizes */
    double now, idle_s, longest_queue_s;
    int late, given_back, finished, failed;
    int64_t last_id;
};

static bool suits(const struct world *world, const struct job *job, int card)
{
    return world->servers[job->project].cards[card] && world->cards[card].resource == job->resource &&
           (job->bound_to < 0 || job->bound_to == card);
}

/* They stay in the order of their arrival. */
static void remove_job(struct world *world, int index)
{
    world->job_count--;
    for (int i = index; i < world->job_count; i++)
        world->jobs[i] = world->jobs[i + 1];
}

static double guess_s(const struct server *server)
{
    return server->work * server->optimism;
}

static double ratio_on(const struct world *world, int project, int card)
{
    return estimate_ratio(world->servers[project].speeds, "app", "1", world->cards[card].model);
}

static void contact(struct world *world, int project, const struct fetch_wish *wish,
                    enum boinc_resource resource)
{
    struct server *server = &world->servers[project];
    double ratio = 1;
    server->failures = 0;
    for (int card = 0; card < world->card_count; card++)
        ratio = world->cards[card].resource == resource ? fmax(ratio, ratio_on(world, project, card)) : ratio;
    double seconds = fmax(wish->seconds / ratio, 1);
    for (int places = wish->free_places; seconds > 0 || places > 0; places--) {
        assert_true(world->job_count < MAX_TASKS);
        seconds -= guess_s(server);
        world->jobs[world->job_count++] = (struct job){
            .project = project,
            .resource = resource,
            .work = server->work * (1 + world->spread * g_rand_double_range(world->random, -1, 1)),
            .bad = fmod(world->now, DAY) < server->bad_s,
            .bound_to = -1,
            .task = {.id = ++world->last_id,
                     .phase = TASK_READY,
                     .card = SCHEDULE_NO_CARD,
                     .home = SCHEDULE_NO_CARD,
                     .deadline = world->now + server->deadline_s},
        };
    }
}

static void fetch_work(struct world *world, const struct forecast *forecast)
{
    struct fetch_project projects[PROJECTS];
    double weights[CARDS];
    for (int card = 0; card < world->card_count; card++)
        weights[card] = world->cards[card].speed;
    for (int i = 0; i < world->project_count; i++) {
        const struct server *server = &world->servers[i];
        projects[i] = (struct fetch_project){server->share, server->usage, server->cards, server->cap,
                                             fmax(server->next_contact - world->now, 0)};
        for (enum boinc_resource resource = 0; resource < BOINC_RESOURCES; resource++)
            projects[i].blocked[resource] = world->now < server->shunned_until;
    }
    fetch_decide(forecast, &(struct fetch_policy){BUFFER_S / 2.0, BUFFER_S, weights}, projects,
                 world->project_count);
    for (int i = 0; i < world->project_count; i++) {
        struct server *server = &world->servers[i];
        bool down = world->now >= server->down_from && world->now < server->down_until;
        for (enum boinc_resource resource = 0; resource < BOINC_RESOURCES; resource++) {
            if (projects[i].wishes[resource].reason != FETCH_ASK || projects[i].wait_s > 0)
                continue;
            server->next_contact = world->now + (down ? HOUR : 60);
            if (!down)
                contact(world, i, &projects[i].wishes[resource], resource);
        }
    }
}

/* Tasks are of one kind if they are of one project and resource, and bound to the same card or to none. */
static struct forecast_task describe(const struct world *world, struct job *job, struct forecast_kind *kinds,
                                     double (*ratios)[CARDS])
{
    const struct server *server = &world->servers[job->project];
    int kind = (job->project * BOINC_RESOURCES + (int)job->resource) * (CARDS + 1) + job->bound_to + 1;
    kinds[kind] = (struct forecast_kind){job->project, server->cap, ratios[kind], true};
    for (int card = 0; card < world->card_count; card++) {
        double known = ratio_on(world, job->project, card);
        ratios[kind][card] = !suits(world, job, card) ? 0 : isnan(known) ? 1 : known;
        kinds[kind].measured &= !suits(world, job, card) || !isnan(known);
    }
    double ratio = job->bound_to < 0 ? 1 : ratios[kind][job->bound_to];
    double left_s = estimate_remaining(guess_s(server) * ratio, job->done / job->work, job->used_s);
    bool running = job->task.phase == TASK_RUNNING;
    return (struct forecast_task){kind,
                                  running ? job->task.card : -1,
                                  running ? left_s : left_s / ratio,
                                  job->task.deadline - world->now,
                                  job->bound_to >= 0,
                                  job};
}

static void steer(struct world *world)
{
    enum { KINDS = PROJECTS * BOINC_RESOURCES * (CARDS + 1) };
    struct forecast_card cards[CARDS];
    struct forecast_kind kinds[KINDS];
    double ratios[KINDS][CARDS] = {0};
    g_autofree struct forecast_task *tasks = g_new(struct forecast_task, world->job_count + 1);
    for (int i = 0; i < KINDS; i++)
        kinds[i] = (struct forecast_kind){.project = -1, .ratio = ratios[i]};
    for (int i = 0; i < world->card_count; i++)
        cards[i] = (struct forecast_card){world->cards[i].resource, world->cards[i].places};
    for (int i = 0; i < world->job_count; i++)
        tasks[i] = describe(world, &world->jobs[i], kinds, ratios);
    struct forecast forecast = {cards, kinds, tasks, world->card_count, KINDS, world->job_count};
    forecast_run(&forecast);
    for (int i = 0; i < forecast.task_count; i++) {
        struct job *job = tasks[i].owner;
        job->task.at_risk = tasks[i].verdict == FORECAST_AT_RISK;
        if (tasks[i].verdict == FORECAST_HOPELESS)
            job->task.phase = TASK_ENDED;
    }
    fetch_work(world, &forecast);
    for (int i = world->job_count - 1; i >= 0; i--) {
        if (world->jobs[i].task.phase == TASK_ENDED) {
            remove_job(world, i);
            world->given_back++;
        }
    }
}

static void schedule(struct world *world)
{
    struct schedule_card cards[CARDS];
    g_autofree struct schedule_task *tasks = g_new(struct schedule_task, world->job_count + 1);
    g_autofree const char **barred = g_new(const char *, CARDS * world->job_count + 1);
    int allowed[PROJECTS] = {0};
    for (int i = 0; i < world->card_count; i++)
        cards[i] = (struct schedule_card){.places = world->cards[i].places, .room = G_MAXINT};
    for (int i = 0; i < world->job_count; i++)
        allowed[world->jobs[i].project] += world->jobs[i].task.phase == TASK_RUNNING;
    for (int i = 0; i < world->job_count; i++) {
        const struct job *job = &world->jobs[i];
        const struct server *server = &world->servers[job->project];
        tasks[i] = job->task;
        tasks[i].priority = -server->usage / server->share;
        tasks[i].barred = barred + CARDS * i;
        if (tasks[i].phase == TASK_READY && server->cap > 0 && allowed[job->project]++ >= server->cap)
            tasks[i].deferral = "capped";
        for (int card = 0; card < world->card_count; card++)
            barred[CARDS * i + card] = suits(world, job, card) ? NULL : "unsuitable";
    }
    g_array_unref(scheduler_decide(&(struct schedule){.now = world->now,
                                                      .cards = cards,
                                                      .card_count = world->card_count,
                                                      .tasks = tasks,
                                                      .task_count = world->job_count}));
    for (int i = 0; i < world->job_count; i++) {
        bool running = tasks[i].phase == TASK_RUNNING;
        world->jobs[i].task.phase = running ? TASK_RUNNING : TASK_READY;
        world->jobs[i].task.card = running ? tasks[i].card : SCHEDULE_NO_CARD;
    }
}

static void compute(struct world *world)
{
    int sharers[CARDS] = {0};
    double queued = 0;
    for (int i = 0; i < world->job_count; i++) {
        if (world->jobs[i].task.phase == TASK_RUNNING)
            sharers[world->jobs[i].task.card]++;
        queued += world->jobs[i].work - world->jobs[i].done;
    }
    world->longest_queue_s = fmax(world->longest_queue_s, queued);
    for (int card = 0; card < world->card_count; card++)
        world->idle_s += sharers[card] ? 0 : STEP_S;
    for (int i = world->job_count - 1; i >= 0; i--) {
        struct job *job = &world->jobs[i];
        struct server *server = &world->servers[job->project];
        if (job->task.phase != TASK_RUNNING)
            continue;
        if (job->bad) {
            server->shunned_until =
                world->now + backoff_after_contact(++server->failures, 60, g_rand_double(world->random));
            world->failed++;
            remove_job(world, i);
            continue;
        }
        const struct card *card = &world->cards[job->bound_to = job->task.card];
        double turn_s = (double)STEP_S / sharers[job->task.card];
        job->used_s += turn_s;
        job->done += turn_s * card->speed;
        server->usage += turn_s * card->speed;
        server->done += turn_s * card->speed;
        if (job->done < job->work)
            continue;
        estimate_learn(server->speeds, "app", "1", card->model, guess_s(server), job->used_s);
        world->late += world->now + STEP_S > job->task.deadline;
        world->finished++;
        remove_job(world, i);
    }
}

static void run_week(struct world *world)
{
    world->random = g_rand_new_with_seed(1);
    for (int i = 0; i < world->project_count; i++)
        world->servers[i].speeds = json_object();
    for (int step = 0; step < 7 * DAY / STEP_S; step++) {
        world->now = step * STEP_S;
        steer(world);
        schedule(world);
        compute(world);
        for (int i = 0; i < world->project_count; i++)
            world->servers[i].usage = fetch_decay(world->servers[i].usage, STEP_S);
    }
    for (int i = 0; i < world->job_count; i++)
        world->late += world->jobs[i].task.deadline < world->now;
    for (int i = 0; i < world->project_count; i++)
        json_decref(world->servers[i].speeds);
    g_rand_free(world->random);
    print_message("%d done, %d late, %d given back, %.0f s idle, longest queue %.0f\n", world->finished,
                  world->late, world->given_back, world->idle_s, world->longest_queue_s);
}

static void three_projects_on_unlike_cards(void **state G_GNUC_UNUSED)
{
    static const struct card cards[] = {
        {"fast", BOINC_NVIDIA, 4, 2}, {"slow", BOINC_NVIDIA, 1, 1}, {"other", BOINC_AMD, 2, 3}};
    g_autofree struct world *world = g_new(struct world, 1);
    *world = (struct world){cards, CARDS, PROJECTS,
                            .servers = {
                                {50,
                                 HOUR,
                                 7 * DAY,
                                 0.5,
                                 {true, true, true},
                                 .down_from = 3 * DAY,
                                 .down_until = 3 * DAY + 8 * HOUR},
                                {30, 6 * HOUR, 2 * DAY, 0.2, {true, true, false}},
                                {20, 0.5 * HOUR, 8 * HOUR, 2, {true, true, true}},
                            }};
    world->spread = 0.2;
    run_week(world);
    assert_int_equal(world->late, 0);
    assert_true(world->given_back <= world->finished / 100);
    assert_true(world->idle_s < 0.01 * CARDS * 7 * DAY);
    double total = world->servers[0].done + world->servers[1].done + world->servers[2].done;
    for (int i = 0; i < PROJECTS; i++) {
        double percent = 100 * world->servers[i].done / total;
        print_message("share %.0f: %.1f %%\n", world->servers[i].share, percent);
        assert_true(fabs(percent / world->servers[i].share - 1) < 0.05);
    }
}

static void no_card_of_three_models_idles_through_bad_batches(void **state G_GNUC_UNUSED)
{
    static const struct card cards[] = {
        {"new", BOINC_NVIDIA, 4, 2}, {"middling", BOINC_NVIDIA, 2, 1}, {"old", BOINC_NVIDIA, 0.5, 1}};
    g_autofree struct world *world = g_new(struct world, 1);
    *world = (struct world){cards, CARDS, PROJECTS, .spread = 0.2,
                            .servers = {
                                {50, 10 * HOUR, 7 * DAY, 0.5, {true, true, true}},
                                {30, HOUR, 2 * DAY, 0.3, {true, true, false}, .bad_s = 8 * HOUR},
                                {20, 0.5 * HOUR, DAY, 2, {true, true, true}, .bad_s = 4 * HOUR},
                            }};
    run_week(world);
    assert_true(world->failed > 20 && world->finished > 100);
    assert_int_equal(world->late, 0);
    assert_true(world->idle_s < STEP_S);
}

static void a_cap_of_one_fetches_one_buffer(void **state G_GNUC_UNUSED)
{
    static const struct card cards[] = {{"a", BOINC_NVIDIA, 1, 3}, {"a", BOINC_NVIDIA, 1, 3}};
    g_autofree struct world *world = g_new(struct world, 1);
    *world = (struct world){cards, 2, 1, .servers = {{100, HOUR, DAY, 1, {true, true}, .cap = 1}}};
    run_week(world);
    assert_int_equal(world->late + world->given_back, 0);
    assert_true(world->longest_queue_s <= BUFFER_S + HOUR);
    assert_true(world->finished > 7 * 24 * 0.95);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(three_projects_on_unlike_cards),
        cmocka_unit_test(no_card_of_three_models_idles_through_bad_batches),
        cmocka_unit_test(a_cap_of_one_fetches_one_buffer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
