/* A simulated week of work fetch, forecasts and scheduling, against servers whose estimates are wrong. */
#include "tests/unit/unit.h"

#include <event2/event.h>
#include <math.h>
#include <unistd.h>

#include "client/boinc/backoff.h"
#include "client/boinc/fields.h"
#include "client/devices/devices.h"
#include "client/devices/health.h"
#include "client/scheduler/dispatch.h"
#include "client/scheduler/scheduler.h"
#include "client/sources/boinc/app_files_watch.h"
#include "client/sources/boinc/estimate.h"
#include "client/sources/boinc/outlook.h"
#include "client/sources/boinc/project.h"
#include "client/sources/boinc/versions.h"
#include "tests/fuzz/wrap.h"

enum {
    CARDS = 3,
    PROJECTS = 3,
    MAX_TASKS = 1000,
    HOUR = 3600,
    DAY = 24 * HOUR,
    STEP_S = 60,
    BUFFER_S = 4 * HOUR
};

/* A server's applications. The second needs more memory than an old card has, and the third dies there. */
enum app { PLAIN, LARGE, MODERN, APPS };
static const char *const APP_NAMES[APPS] = {"plain", "large", "modern"};
static const double OLD_BYTES = 2e9, LARGE_BYTES = 4e9, NEW_BYTES = 8e9;

struct card {
    const char *model;
    enum boinc_resource resource;
    double speed; /* work a second */
    int places;
    bool old;
};

struct server {
    double share, work, deadline_s;
    double optimism;      /* its estimate over the truth on a card of speed 1 */
    const char *settings; /* the volunteer's for it, or NULL */
    double down_from, down_until;
    double bad_s;         /* for so long each day, it sends tasks that fail in their first minute */
    double large, modern; /* the parts of its tasks that are of those applications */

    struct project row;
    struct boinc_project project;
    double done, next_contact;
    int failures; /* of tasks, since the latest contact */
    double shunned_until;
};

struct job {
    struct server *server;
    struct boinc_task *own;
    enum app app;
    double work, done;
    bool bad;
    struct schedule_task task;
};

struct world {
    const struct card *cards;
    int card_count, project_count, job_count;
    struct server servers[PROJECTS];
    struct job jobs[MAX_TASKS];
    struct services services;
    struct boinc_client client;
    GPtrArray *devices;
    GRand *random;
    double spread; /* of the tasks' sizes */
    double now, idle_s, longest_queue_s;
    int late, given_back, finished, failed;
    int64_t last_id;
};

static struct world *the_world;

STAND_IN(const GPtrArray *, devices_all, (const struct devices *devices G_GNUC_UNUSED))
{
    return the_world->devices;
}

STAND_IN(int, dispatch_places, (const struct dispatch *dispatch G_GNUC_UNUSED, const struct device *device))
{
    unsigned card = 0;
    g_ptr_array_find(the_world->devices, device, &card);
    return the_world->cards[card].places;
}

STAND_IN(double, dispatch_memory,
         (const struct dispatch *dispatch G_GNUC_UNUSED, const struct device *device))
{
    return device->memory_bytes;
}

STAND_IN(double, project_server_time, (const struct boinc_project *project G_GNUC_UNUSED))
{
    return the_world->now;
}

STAND_IN(bool, app_files_watch_is_known, (const struct app_files_watch *watch G_GNUC_UNUSED))
{
    return true;
}

STAND_IN(const struct xml *, app_files_watch_config, (const struct app_files_watch *watch G_GNUC_UNUSED))
{
    return NULL;
}

static void add_device(struct world *world, int index)
{
    const struct card *card = &world->cards[index];
    g_autofree char *id = g_strdup_printf("GPU-%d", index);
    struct device *device = device_create(id);
    device->name = g_strdup(card->model);
    device->vendor = g_strdup(card->resource == BOINC_NVIDIA ? "NVIDIA" : "AMD");
    device->capability = g_strdup("7.5"); /* whose units are as fast as AMD's */
    device->units = (int)(10 * card->speed);
    device->clock_mhz = 1000;
    device->memory_bytes = card->old ? OLD_BYTES : NEW_BYTES;
    device->present = true;
    device->health = health_create(&world->services, device);
    g_ptr_array_add(world->devices, device);
}

static void add_project(struct world *world, int index, GString *settings)
{
    struct server *server = &world->servers[index];
    server->row = (struct project){g_strdup_printf("http://project%d/", index), .source = &boinc_source,
                                   .source_state = &server->project};
    server->project = (struct boinc_project){.client = &world->client,
                                             .services = &world->services,
                                             .row = &server->row,
                                             .account = boinc_account_from_json(NULL),
                                             .tasks = g_hash_table_new(NULL, NULL)};
    server->project.account->resource_share = server->share;
    for (int i = 0; i < APPS * BOINC_RESOURCES; i++) {
        struct boinc_version *version = boinc_version_create();
        version->resource = i / APPS;
        version->gpu_ram = i % APPS == LARGE ? LARGE_BYTES : 0;
        fields_set_text(&version->app_name, APP_NAMES[i % APPS]);
        fields_set_text(&version->plan_class, boinc_resource_name(version->resource));
        g_ptr_array_add(server->project.account->versions, version);
    }
    g_string_append_printf(settings, "project \"%s\" {\n%s\n}\n", server->row.url,
                           server->settings ? server->settings : "");
    g_ptr_array_add(world->client.projects, &server->project);
}

static void open_world(struct world *world)
{
    the_world = world;
    world->random = g_rand_new_with_seed(1);
    world->services = (struct services){.base = event_base_new(), .settings = settings_create()};
    world->client = (struct boinc_client){.services = &world->services, .projects = g_ptr_array_new()};
    world->devices = g_ptr_array_new();
    for (int i = 0; i < world->card_count; i++)
        add_device(world, i);
    g_autoptr(GString) settings = g_string_new(NULL);
    for (int i = 0; i < world->project_count; i++)
        add_project(world, i, settings);
    g_autofree char *path = NULL;
    close(g_file_open_tmp(NULL, &path, NULL));
    assert_true(g_file_set_contents(path, settings->str, -1, NULL));
    assert_true(settings_read(world->services.settings, path, NULL));
    unlink(path);
}

/* They stay in the order of their arrival. */
static void remove_job(struct world *world, int index)
{
    struct boinc_task *own = world->jobs[index].own;
    g_hash_table_remove(own->project->tasks, own->task);
    g_slist_free(own->failed_on);
    boinc_job_free(own->job);
    task_destroy(own->task);
    g_free(own);
    world->job_count--;
    for (int i = index; i < world->job_count; i++)
        world->jobs[i] = world->jobs[i + 1];
}

static void close_world(struct world *world)
{
    while (world->job_count > 0)
        remove_job(world, world->job_count - 1);
    for (int i = 0; i < world->project_count; i++) {
        g_hash_table_unref(world->servers[i].project.tasks);
        boinc_account_free(world->servers[i].project.account);
        g_free(world->servers[i].row.url);
    }
    for (int i = 0; i < world->card_count; i++)
        device_destroy(world->devices->pdata[i]);
    g_ptr_array_unref(world->devices);
    g_ptr_array_unref(world->client.projects);
    settings_destroy(world->services.settings);
    event_base_free(world->services.base);
    g_rand_free(world->random);
}

static void add_job(struct world *world, struct server *server, enum boinc_resource resource)
{
    double lot = g_rand_double(world->random);
    enum app app = lot < server->large ? LARGE : lot < server->large + server->modern ? MODERN : PLAIN;
    struct boinc_task *own = g_new(struct boinc_task, 1);
    *own = (struct boinc_task){
        &server->project, task_create(&server->row, "task", APP_NAMES[app], boinc_resource_name(resource)),
        boinc_job_from_json(NULL)};
    own->job->resource = resource;
    own->job->guess_s = server->work * server->optimism;
    fields_set_text(&own->job->plan_class, boinc_resource_name(resource));
    own->task->phase = TASK_READY;
    own->task->deadline = world->now + server->deadline_s;
    g_hash_table_insert(server->project.tasks, own->task, own);
    assert_true(world->job_count < MAX_TASKS);
    world->jobs[world->job_count++] = (struct job){
        .server = server,
        .own = own,
        .app = app,
        .work = server->work * (1 + world->spread * g_rand_double_range(world->random, -1, 1)),
        .bad = fmod(world->now, DAY) < server->bad_s,
        .task = {.id = ++world->last_id,
                 .phase = TASK_READY,
                 .card = SCHEDULE_NO_CARD,
                 .home = SCHEDULE_NO_CARD,
                 .deadline = own->task->deadline},
    };
}

static void contact(struct world *world, struct server *server, const struct fetch_wish *wish,
                    enum boinc_resource resource)
{
    double ratio = 1;
    server->failures = 0;
    for (const struct card *card = world->cards; card < world->cards + world->card_count; card++) {
        if (card->resource == resource)
            ratio = fmax(ratio, estimate_ratio(server->project.account->speeds, NULL, NULL, card->model));
    }
    double seconds = fmax(wish->seconds / ratio, 1);
    for (int places = wish->free_places; seconds > 0 || places > 0; places--) {
        seconds -= server->work * server->optimism;
        add_job(world, server, resource);
    }
}

static void fetch_work(struct world *world, const struct outlook *outlook)
{
    struct fetch_project *projects = outlook->fetch;
    for (int i = 0; i < world->project_count; i++) {
        projects[i].wait_s = fmax(world->servers[i].next_contact - world->now, 0);
        for (enum boinc_resource resource = 0; resource < BOINC_RESOURCES; resource++)
            projects[i].blocked[resource] = world->now < world->servers[i].shunned_until;
    }
    fetch_decide(&outlook->forecast, &(struct fetch_policy){BUFFER_S / 2.0, BUFFER_S, outlook->weights},
                 projects, world->project_count);
    for (int i = 0; i < world->project_count; i++) {
        struct server *server = &world->servers[i];
        bool down = world->now >= server->down_from && world->now < server->down_until;
        server->row.priority = -projects[i].usage / projects[i].share;
        for (enum boinc_resource resource = 0; resource < BOINC_RESOURCES; resource++) {
            if (projects[i].wishes[resource].reason != FETCH_ASK || projects[i].wait_s > 0)
                continue;
            server->next_contact = world->now + (down ? HOUR : 60);
            if (!down)
                contact(world, server, &projects[i].wishes[resource], resource);
        }
    }
}

static void steer(struct world *world)
{
    struct outlook outlook;
    outlook_build(&outlook, &world->client, BUFFER_S, 1);
    for (int i = 0; i < outlook.forecast.task_count; i++) {
        const struct forecast_task *entry = &outlook.forecast.tasks[i];
        struct task *task = ((struct boinc_task *)entry->owner)->task;
        task->at_risk = entry->verdict == FORECAST_AT_RISK;
        if (entry->verdict == FORECAST_OVERDUE)
            task->phase = TASK_ENDED;
    }
    fetch_work(world, &outlook);
    outlook_clear(&outlook);
    for (int i = world->job_count - 1; i >= 0; i--) {
        if (world->jobs[i].own->task->phase == TASK_ENDED) {
            remove_job(world, i);
            world->given_back++;
        }
    }
}

static void place(const struct world *world, struct job *job, int card)
{
    struct task *task = job->own->task;
    job->task.card = card;
    task->phase = job->task.phase = card == SCHEDULE_NO_CARD ? TASK_READY : TASK_RUNNING;
    task->device = card == SCHEDULE_NO_CARD ? NULL : world->devices->pdata[card];
    if (task->device) {
        task->started = 1;
        fields_set_text(&task->device_name, task->device->name);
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
        allowed[world->jobs[i].server - world->servers] += world->jobs[i].task.phase == TASK_RUNNING;
    for (int i = 0; i < world->job_count; i++) {
        const struct job *job = &world->jobs[i];
        int cap = versions_cap(&job->server->project, NULL);
        tasks[i] = job->task;
        tasks[i].at_risk = job->own->task->at_risk;
        tasks[i].priority = job->server->row.priority;
        tasks[i].barred = barred + CARDS * i;
        if (tasks[i].phase == TASK_READY && cap > 0 && allowed[job->server - world->servers]++ >= cap)
            tasks[i].deferral = "capped";
        for (int card = 0; card < world->card_count; card++)
            barred[CARDS * i + card] = versions_unsuitable(job->own, world->devices->pdata[card]);
    }
    g_array_unref(scheduler_decide(&(struct schedule){.now = world->now,
                                                      .cards = cards,
                                                      .card_count = world->card_count,
                                                      .tasks = tasks,
                                                      .task_count = world->job_count}));
    for (int i = 0; i < world->job_count; i++)
        place(world, &world->jobs[i], tasks[i].phase == TASK_RUNNING ? tasks[i].card : SCHEDULE_NO_CARD);
}

static void fail_job(struct world *world, int index)
{
    struct job *job = &world->jobs[index];
    if (boinc_task_note_failure(job->own->task)) {
        place(world, job, SCHEDULE_NO_CARD);
        return;
    }
    assert_true(job->bad);
    job->server->shunned_until =
        world->now + backoff_after_contact(++job->server->failures, 60, g_rand_double(world->random));
    world->failed++;
    remove_job(world, index);
}

static void advance_job(struct world *world, int index, double turn_s)
{
    struct job *job = &world->jobs[index];
    struct task *task = job->own->task;
    struct boinc_account *account = job->server->project.account;
    double work = turn_s * world->cards[job->task.card].speed;
    task->times.elapsed_s += turn_s;
    job->server->done += work;
    job->done += work;
    task->fraction = job->done / job->work;
    if (job->done < job->work)
        return;
    account->usage = fetch_decay(account->usage, world->now - account->usage_time) +
                     task->times.elapsed_s * boinc_device_flops(task->device);
    account->usage_time = world->now;
    estimate_learn(account->speeds, task->app, task->app_version, task->device_name, job->own->job->guess_s,
                   task->times.elapsed_s);
    world->late += world->now + STEP_S > task->deadline;
    world->finished++;
    remove_job(world, index);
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
        const struct job *job = &world->jobs[i];
        if (job->task.phase != TASK_RUNNING)
            continue;
        if (job->bad || (job->app == MODERN && world->cards[job->task.card].old))
            fail_job(world, i);
        else
            advance_job(world, i, (double)STEP_S / sharers[job->task.card]);
    }
}

static void run_week(struct world *world)
{
    open_world(world);
    for (int step = 0; step < 7 * DAY / STEP_S; step++) {
        world->now = step * STEP_S;
        steer(world);
        schedule(world);
        compute(world);
    }
    for (int i = 0; i < world->job_count; i++)
        world->late += world->jobs[i].task.deadline < world->now;
    close_world(world);
    print_message("%d done, %d failed, %d late, %d given back, %.0f s idle, longest queue %.0f\n",
                  world->finished, world->failed, world->late, world->given_back, world->idle_s,
                  world->longest_queue_s);
}

static void three_projects_on_unlike_cards(void **state G_GNUC_UNUSED)
{
    static const struct card cards[] = {
        {"fast", BOINC_NVIDIA, 4, 2}, {"slow", BOINC_NVIDIA, 1, 1}, {"other", BOINC_AMD, 2, 3}};
    g_autofree struct world *world = g_new(struct world, 1);
    *world =
        (struct world){cards, CARDS, PROJECTS,
                       .servers = {
                           {50, HOUR, 7 * DAY, 0.5, .down_from = 3 * DAY, .down_until = 3 * DAY + 8 * HOUR},
                           {30, 6 * HOUR, 2 * DAY, 0.2, "use_gpus = \"GPU-0 GPU-1\""},
                           {20, 0.5 * HOUR, 8 * HOUR, 2},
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
    static const struct card cards[] = {{"new", BOINC_NVIDIA, 4, 2},
                                        {"middling", BOINC_NVIDIA, 2, 1},
                                        {"old", BOINC_NVIDIA, 0.5, 1, .old = true}};
    g_autofree struct world *world = g_new(struct world, 1);
    *world = (struct world){cards, CARDS, PROJECTS, .spread = 0.2,
                            .servers = {
                                {50, 10 * HOUR, 7 * DAY, 0.5, .modern = 0.3},
                                {30, HOUR, 2 * DAY, 0.3, "use_gpus = \"GPU-0 GPU-1\"", .bad_s = 8 * HOUR},
                                {20, 0.5 * HOUR, DAY, 2, .bad_s = 4 * HOUR, .large = 0.3},
                            }};
    run_week(world);
    assert_true(world->failed > 20 && world->finished > 100);
    assert_int_equal(world->late, 0);
    assert_true(world->idle_s < STEP_S);
}

static const struct card NEW_AND_OLD[] = {{"new", BOINC_NVIDIA, 4, 1},
                                          {"old", BOINC_NVIDIA, 1, 1, .old = true}};

static void a_card_that_half_the_tasks_suit_is_kept_busy(void **state G_GNUC_UNUSED)
{
    g_autofree struct world *world = g_new(struct world, 1);
    *world = (struct world){NEW_AND_OLD, 2, 1, .servers = {{100, 10 * HOUR, 7 * DAY, 1, .large = 0.5}}};
    run_week(world);
    assert_int_equal(world->late + world->given_back, 0);
    assert_true(world->idle_s < 10 * STEP_S);
}

static void a_card_that_no_task_suits_piles_up_little(void **state G_GNUC_UNUSED)
{
    g_autofree struct world *world = g_new(struct world, 1);
    *world = (struct world){NEW_AND_OLD, 2, 1, .servers = {{100, HOUR, 2 * DAY, 1, .large = 1}}};
    run_week(world);
    assert_int_equal(world->late + world->given_back, 0);
    assert_true(world->longest_queue_s <= NEW_AND_OLD[0].speed * BUFFER_S + 10 * HOUR);
}

static void a_cap_of_one_fetches_one_buffer(void **state G_GNUC_UNUSED)
{
    static const struct card cards[] = {{"a", BOINC_NVIDIA, 1, 3}, {"a", BOINC_NVIDIA, 1, 3}};
    g_autofree struct world *world = g_new(struct world, 1);
    *world = (struct world){cards, 2, 1, .servers = {{100, HOUR, DAY, 1, "max_concurrent = 1"}}};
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
        cmocka_unit_test(a_card_that_half_the_tasks_suit_is_kept_busy),
        cmocka_unit_test(a_card_that_no_task_suits_piles_up_little),
        cmocka_unit_test(a_cap_of_one_fetches_one_buffer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
