/* Estimates, forecasts, work fetch and back-off, a case at a time. */
#include "tests/unit/unit.h"

#include <math.h>

#include "client/boinc/backoff.h"
#include "client/sources/boinc/estimate.h"
#include "client/sources/boinc/fetch.h"

enum { HOUR = 3600, DAY = 24 * HOUR };

static const double ONES[] = {1, 1, 1, 1, 1};
static const bool ALL[] = {true, true, true, true, true};
static const struct fetch_policy POLICY = {2 * HOUR, 4 * HOUR, ONES};

static void one_application_does_not_colour_another(void **state G_GNUC_UNUSED)
{
    json_auto_t *speeds = json_object();
    for (int i = 0; i < 50; i++)
        estimate_learn(speeds, "short", "1", "card", 10, 180);
    assert_float_equal(estimate_ratio(speeds, "short", "1", "card"), 18, 1e-6);
    assert_float_equal(estimate_ratio(speeds, "short", "2", "card"), 18, 1e-6);
    assert_true(isnan(estimate_ratio(speeds, "long", "1", "card")));
    assert_true(isnan(estimate_ratio(speeds, "short", "1", "another card")));
    for (int power = -3; power <= 3; power++)
        assert_float_equal(estimate_remaining(4 * DAY * pow(10, power), 0.5, 2 * DAY), 2 * DAY, 1);
    assert_float_equal(estimate_remaining(100, 0, 0), 100, 1e-6);
    assert_true(estimate_remaining(100, 0, 500) > 0);
}

static void sharing_a_card_does_not_lengthen_estimates(void **state G_GNUC_UNUSED)
{
    assert_float_equal(estimate_used(&(struct times){.elapsed_s = 30, .gpu_s = 10, .wait_s = 20}, 3), 10,
                       1e-6);
    assert_float_equal(estimate_used(&(struct times){.elapsed_s = 90, .gpu_s = 10, .wait_s = 80}, 1), 10,
                       1e-6);
    assert_float_equal(estimate_used(&(struct times){.elapsed_s = 30, .gpu_s = NAN, .wait_s = NAN}, 3), 10,
                       1e-6);
    assert_float_equal(estimate_used(&(struct times){.elapsed_s = 30, .gpu_s = 6}, 1), 30, 1e-6);
}

static void verdicts_follow_the_deadlines(void **state G_GNUC_UNUSED)
{
    struct forecast_card card = {BOINC_NVIDIA, 1};
    struct forecast_kind kind = {.ratio = ONES};
    struct forecast_task tasks[] = {
        {.card = -1, .amount = HOUR, .deadline_s = -1},
        {.card = -1, .amount = HOUR, .deadline_s = 10 * HOUR},
        {.card = -1, .amount = 8 * HOUR, .deadline_s = 11 * HOUR},
        {.card = -1, .amount = 8 * HOUR, .deadline_s = 12 * HOUR},
        {.card = -1, .amount = HOUR, .deadline_s = 7 * DAY},
    };
    /* The fourth seems too long, but the estimate may be wrong. */
    const enum forecast_verdict expected[] = {FORECAST_OVERDUE, FORECAST_AT_RISK, FORECAST_AT_RISK,
                                              FORECAST_AT_RISK, FORECAST_SAFE};
    struct forecast forecast = {&card, &kind, tasks, 1, 1, G_N_ELEMENTS(tasks)};
    forecast_run(&forecast);
    for (size_t i = 0; i < G_N_ELEMENTS(tasks); i++)
        assert_int_equal(tasks[i].verdict, expected[i]);
    assert_float_equal(card.busy_s, 18 * HOUR, 1e-3);

    card.places = 0;
    forecast_run(&forecast);
    assert_int_equal(tasks[0].verdict, FORECAST_OVERDUE);
    assert_int_equal(tasks[3].verdict, FORECAST_SAFE);
}

static void a_host_that_is_often_off_sees_a_risk_sooner(void **state G_GNUC_UNUSED)
{
    struct forecast_card card = {BOINC_NVIDIA, 1};
    struct forecast_kind kind = {.ratio = ONES};
    struct forecast_task task = {.card = -1, .amount = 20 * HOUR, .deadline_s = 3 * DAY};
    struct forecast forecast = {&card, &kind, &task, 1, 1, 1};
    forecast_run(&forecast);
    assert_int_equal(task.verdict, FORECAST_SAFE);
    forecast.off_share = 16.0 / 24;
    forecast_run(&forecast);
    assert_int_equal(task.verdict, FORECAST_AT_RISK);
}

static void only_open_and_usable_cards_are_fed(void **state G_GNUC_UNUSED)
{
    struct forecast_card cards[5];
    for (int i = 0; i < 5; i++)
        cards[i] = (struct forecast_card){BOINC_NVIDIA, 2};
    struct forecast forecast = {.cards = cards, .card_count = 5};
    struct fetch_project project = {.share = 100, .cards = (bool[5]){[2] = true}};
    const struct fetch_wish *wish = &project.wishes[BOINC_NVIDIA];
    fetch_decide(&forecast, &POLICY, &project, 1);
    assert_true(wish->reason == FETCH_ASK && wish->seconds == 4 * HOUR && wish->free_places == 2);
    assert_int_equal(project.wishes[BOINC_AMD].reason, FETCH_NO_DEVICE);

    cards[2] = (struct forecast_card){BOINC_NVIDIA, 2, 3 * HOUR, 9};
    fetch_decide(&forecast, &POLICY, &project, 1);
    assert_true(wish->reason == FETCH_TOP_UP && wish->seconds == HOUR);
    cards[2].busy_s = 4 * HOUR;
    fetch_decide(&forecast, &POLICY, &project, 1);
    assert_true(wish->reason == FETCH_FULL && wish->seconds == 0);
    cards[2] = (struct forecast_card){BOINC_NVIDIA, 0};
    fetch_decide(&forecast, &POLICY, &project, 1);
    assert_true(wish->reason == FETCH_NO_DEVICE && wish->seconds == 0);
}

static void projects_take_turns_by_share(void **state G_GNUC_UNUSED)
{
    struct forecast_card card = {BOINC_AMD, 1, HOUR, 3};
    struct forecast forecast = {.cards = &card, .card_count = 1};
    struct fetch_project projects[] = {{100, 50, ALL}, {300, 100, ALL, .wait_s = 60}, {0, 0, ALL}};
    fetch_decide(&forecast, &POLICY, projects, 3);
    assert_int_equal(projects[0].wishes[BOINC_AMD].reason, FETCH_OUTRANKED);
    assert_int_equal(projects[1].wishes[BOINC_AMD].reason, FETCH_ASK);
    assert_int_equal(projects[2].wishes[BOINC_AMD].reason, FETCH_BACKUP);

    /* An idle card waits for nobody, and the backup is its last resort. */
    card = (struct forecast_card){BOINC_AMD, 1};
    fetch_decide(&forecast, &POLICY, projects, 3);
    assert_int_equal(projects[0].wishes[BOINC_AMD].reason, FETCH_ASK);
    assert_int_equal(projects[2].wishes[BOINC_AMD].reason, FETCH_OUTRANKED);
    projects[0].blocked[BOINC_AMD] = true;
    fetch_decide(&forecast, &POLICY, projects, 3);
    const struct fetch_wish *backup = &projects[2].wishes[BOINC_AMD];
    assert_true(backup->reason == FETCH_ASK && backup->seconds == 0 && backup->free_places == 1);
}

static void backs_off_as_the_stock_client_does(void **state G_GNUC_UNUSED)
{
    assert_true(backoff_after_contact(1, 60, 0) == 60 && backoff_after_contact(1, 60, 1) == 120);
    assert_true(backoff_after_contact(5000, 60, 1) == 4 * HOUR);
    assert_true(backoff_after_no_work(1, 60, 0) == 300 && backoff_after_no_work(2, 60, 1) == 1800);
    assert_true(backoff_after_no_work(50, 60, 0.5) == DAY);
    assert_true(backoff_after_transfer(1, 60, 1) == 240 && backoff_after_transfer(50, 60, 1) == 6 * HOUR);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_application_does_not_colour_another),
        cmocka_unit_test(sharing_a_card_does_not_lengthen_estimates),
        cmocka_unit_test(verdicts_follow_the_deadlines),
        cmocka_unit_test(a_host_that_is_often_off_sees_a_risk_sooner),
        cmocka_unit_test(only_open_and_usable_cards_are_fed),
        cmocka_unit_test(projects_take_turns_by_share),
        cmocka_unit_test(backs_off_as_the_stock_client_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
