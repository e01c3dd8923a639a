/* Which task the scheduler puts where, case by case. */
#include "tests/unit/unit.h"

#include "client/scheduler/scheduler.h"

#define NOW 1e9
#define DAY 86400

static const struct schedule_terms quarter[] = {{.share = 0.25}};

struct scene {
    struct schedule_card cards[4];
    struct schedule_task tasks[16];
    struct schedule schedule;
};

/* Ready tasks, numbered from 0, before empty cards. */
static void set_up(struct scene *scene, int cards, int places, int tasks)
{
    scene->schedule = (struct schedule){
        .now = NOW, .cards = scene->cards, .card_count = cards, .tasks = scene->tasks, .task_count = tasks};
    for (int i = 0; i < cards; i++)
        scene->cards[i] = (struct schedule_card){.places = places, .room = G_MAXINT};
    for (int i = 0; i < tasks; i++)
        scene->tasks[i] = (struct schedule_task){.id = i,
                                                 .phase = TASK_READY,
                                                 .card = SCHEDULE_NO_CARD,
                                                 .home = SCHEDULE_NO_CARD,
                                                 .preparable = true};
}

static void put(struct scene *scene, int task, enum task_phase phase, int card)
{
    scene->tasks[task].phase = phase;
    scene->tasks[task].card = card;
}

/* Decisions are written as "run 3@0", for task 3 on card 0. */
static void expect(struct scene *scene, const char *expected)
{
    static const char *const verbs[TASK_PHASES] = {
        [TASK_PREPARED] = "prepare", [TASK_RUNNING] = "run", [TASK_STOPPING] = "stop"};
    g_autoptr(GArray) decisions = scheduler_decide(&scene->schedule);
    g_autoptr(GString) text = g_string_new(NULL);
    for (unsigned i = 0; i < decisions->len; i++) {
        struct schedule_decision decision = g_array_index(decisions, struct schedule_decision, i);
        g_string_append_printf(text, "%s%s %d@%d", i ? ", " : "", verbs[decision.phase], (int)decision.task,
                               decision.card);
    }
    assert_string_equal(text->str, expected);
}

static void fills_places_then_prepares_as_many(void **state G_GNUC_UNUSED)
{
    struct scene scene;
    set_up(&scene, 1, 2, 6);
    expect(&scene, "run 0@0, run 1@0, prepare 2@0, prepare 3@0");
    expect(&scene, "");
    scene.tasks[0].phase = TASK_FINISHING;
    expect(&scene, "run 2@0, prepare 4@0");
}

static void tasks_keep_within_the_hosts_memory(void **state G_GNUC_UNUSED)
{
    struct scene scene;
    set_up(&scene, 3, 1, 3);
    scene.schedule.host_bytes = 10;
    for (int i = 0; i < 3; i++) {
        scene.tasks[i].preparable = false;
        scene.tasks[i].host_bytes = 4;
    }
    expect(&scene, "run 0@0, run 1@1");
    assert_true(scene.cards[2].out_of_memory);

    scene.tasks[2].at_risk = true;
    expect(&scene, "run 2@2");
    expect(&scene, "stop 1@1");

    set_up(&scene, 1, 1, 1);
    scene.tasks[0].host_bytes = 20;
    expect(&scene, "run 0@0");
}

static void spreads_a_short_queue_and_explains_idle_cards(void **state G_GNUC_UNUSED)
{
    struct scene scene;
    set_up(&scene, 4, 3, 2);
    scene.cards[0].obstacle = "paused";
    expect(&scene, "run 0@1, run 1@2");
    assert_string_equal(scene.cards[0].idle_reason, "paused");
    assert_null(scene.cards[1].idle_reason);
    assert_string_equal(scene.cards[3].idle_reason, "no task is ready");

    set_up(&scene, 2, 3, 2);
    put(&scene, 0, TASK_RUNNING, 0);
    expect(&scene, "run 1@1");
}

static void local_tasks_go_first_unless_a_deadline_is_at_risk(void **state G_GNUC_UNUSED)
{
    struct scene scene;
    set_up(&scene, 1, 4, 4);
    scene.tasks[0].deadline = NOW + 9 * DAY;
    scene.tasks[1].deadline = NOW + 8 * DAY;
    scene.tasks[2].local = true;
    scene.tasks[3].deadline = NOW + 60;
    expect(&scene, "run 3@0, run 2@0, run 1@0, run 0@0");
}

static void a_task_that_must_be_alone_is(void **state G_GNUC_UNUSED)
{
    struct scene scene;
    set_up(&scene, 1, 3, 3);
    scene.tasks[0].alone = true;
    expect(&scene, "run 0@0");
    scene.tasks[0].alone = false;
    expect(&scene, "run 1@0, run 2@0");

    set_up(&scene, 1, 3, 3);
    put(&scene, 0, TASK_RUNNING, 0);
    scene.tasks[1].alone = true;
    expect(&scene, "stop 0@0");
    put(&scene, 0, TASK_READY, SCHEDULE_NO_CARD);
    expect(&scene, "run 1@0");
    scene.tasks[1].alone = false;
    expect(&scene, "run 0@0, run 2@0");
}

static void a_started_task_returns_to_its_card(void **state G_GNUC_UNUSED)
{
    struct scene scene;
    set_up(&scene, 2, 1, 2);
    scene.tasks[0].home = 1;
    expect(&scene, "run 1@0, run 0@1");
}

static void a_held_card_is_cleared(void **state G_GNUC_UNUSED)
{
    struct scene scene;
    set_up(&scene, 1, 1, 3);
    expect(&scene, "run 0@0, prepare 1@0");
    scene.cards[0].obstacle = "hot";
    expect(&scene, "stop 0@0, stop 1@0");
}

static void an_idle_card_gets_a_task_prepared_elsewhere(void **state G_GNUC_UNUSED)
{
    struct scene scene;
    set_up(&scene, 2, 1, 2);
    put(&scene, 0, TASK_RUNNING, 0);
    put(&scene, 1, TASK_PREPARED, 0);
    expect(&scene, "stop 1@0");
    put(&scene, 1, TASK_READY, SCHEDULE_NO_CARD);
    expect(&scene, "run 1@1");
}

static void tasks_wait_for_memory(void **state G_GNUC_UNUSED)
{
    struct scene scene;
    set_up(&scene, 1, 4, 4);
    scene.cards[0].memory_bytes = 8e9;
    for (int i = 0; i < 4; i++)
        scene.tasks[i].memory_bytes = 3e9;
    expect(&scene, "run 0@0, run 1@0");
}

static void a_share_of_a_quarter_runs_exactly_four(void **state G_GNUC_UNUSED)
{
    struct scene scene;
    set_up(&scene, 1, 1, 6);
    for (int i = 0; i < 6; i++) {
        scene.tasks[i].terms = quarter;
        scene.tasks[i].preparable = false;
    }
    expect(&scene, "run 0@0, run 1@0, run 2@0, run 3@0");
}

static void the_processors_tasks_make_way_for_reserved_cores(void **state G_GNUC_UNUSED)
{
    static const struct schedule_terms spinning[] = {{.cpus = 1}, {.exclusion = "for the card"}};
    static const struct schedule_terms plain[] = {{.exclusion = "for the processor"}, {0}};
    struct scene scene;
    set_up(&scene, 2, 2, 3);
    scene.schedule.cores = 2;
    scene.cards[1].slow = true;
    scene.tasks[0].terms = scene.tasks[1].terms = plain;
    scene.tasks[2].terms = spinning;
    put(&scene, 0, TASK_RUNNING, 1);
    put(&scene, 1, TASK_RUNNING, 1);
    expect(&scene, "run 2@0");
    expect(&scene, "stop 1@1");
}

static void a_lower_count_waits_for_unsaved_work(void **state G_GNUC_UNUSED)
{
    struct scene scene;
    set_up(&scene, 1, 1, 2);
    for (int i = 0; i < 2; i++) {
        put(&scene, i, TASK_RUNNING, 0);
        scene.tasks[i].unsaved = true;
    }
    expect(&scene, "");
    scene.tasks[1].unsaved = false;
    expect(&scene, "stop 1@0");
}

static void small_tasks_cannot_starve_a_large_one_that_goes_first(void **state G_GNUC_UNUSED)
{
    struct scene scene;
    set_up(&scene, 1, 1, 4);
    for (int i = 0; i < 4; i++) {
        scene.tasks[i].terms = i < 3 ? quarter : NULL;
        scene.tasks[i].preparable = false;
    }
    scene.tasks[3].local = true;
    put(&scene, 0, TASK_RUNNING, 0);
    put(&scene, 1, TASK_RUNNING, 0);
    expect(&scene, "stop 0@0, stop 1@0");
    put(&scene, 0, TASK_READY, SCHEDULE_NO_CARD);
    expect(&scene, "");
    put(&scene, 1, TASK_READY, SCHEDULE_NO_CARD);
    expect(&scene, "run 3@0");
}

static void a_task_at_risk_displaces_the_one_with_most_time(void **state G_GNUC_UNUSED)
{
    struct scene scene;
    set_up(&scene, 1, 2, 3);
    for (int i = 0; i < 3; i++) {
        scene.tasks[i].deadline = NOW + (9 - i) * DAY;
        scene.tasks[i].preparable = false;
    }
    put(&scene, 0, TASK_RUNNING, 0);
    put(&scene, 1, TASK_RUNNING, 0);
    scene.tasks[2].at_risk = true;
    expect(&scene, "stop 0@0");
    expect(&scene, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fills_places_then_prepares_as_many),
        cmocka_unit_test(tasks_keep_within_the_hosts_memory),
        cmocka_unit_test(spreads_a_short_queue_and_explains_idle_cards),
        cmocka_unit_test(local_tasks_go_first_unless_a_deadline_is_at_risk),
        cmocka_unit_test(a_task_that_must_be_alone_is),
        cmocka_unit_test(a_started_task_returns_to_its_card),
        cmocka_unit_test(a_held_card_is_cleared),
        cmocka_unit_test(an_idle_card_gets_a_task_prepared_elsewhere),
        cmocka_unit_test(tasks_wait_for_memory),
        cmocka_unit_test(a_share_of_a_quarter_runs_exactly_four),
        cmocka_unit_test(the_processors_tasks_make_way_for_reserved_cores),
        cmocka_unit_test(a_lower_count_waits_for_unsaved_work),
        cmocka_unit_test(small_tasks_cannot_starve_a_large_one_that_goes_first),
        cmocka_unit_test(a_task_at_risk_displaces_the_one_with_most_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
