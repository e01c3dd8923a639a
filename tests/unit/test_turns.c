/* Whose turn is next on a device. */
#include "tests/unit/unit.h"
#include "workunits/engine/turns.h"

struct player {
    struct seat seat;
    double turn_s, used_s;
};

static int make_turns(void **state)
{
    *state = turns_new();
    return 0;
}

static int free_turns(void **state)
{
    turns_free(*state);
    return 0;
}

static void join(struct turns *turns, struct player *player, const char *group, double weight, double turn_s)
{
    *player = (struct player){.seat.ready = true, .turn_s = turn_s};
    turns_join(turns, &player->seat, group, weight);
}

/* Every turn is expected to take 20 ms, whatever it then takes. */
static struct player *play(struct turns *turns, unsigned count)
{
    struct player *player = NULL;
    while (count-- > 0) {
        player = (struct player *)turns_choose(turns);
        turns_give(turns, &player->seat, 0.02);
        turns_correct(&player->seat, player->turn_s - 0.02);
        player->used_s += player->turn_s;
    }
    return player;
}

static void the_tasks_of_a_group_rotate(void **state)
{
    struct player players[3];
    assert_null(turns_choose(*state));
    for (unsigned i = 0; i < 3; i++)
        join(*state, &players[i], "a", 1, 0.01 * (i + 1));
    for (unsigned i = 0; i < 9; i++)
        assert_ptr_equal(play(*state, 1), &players[i % 3]);
    players[0].seat.ready = false;
    for (unsigned i = 0; i < 4; i++)
        assert_ptr_equal(play(*state, 1), &players[1 + i % 2]);
}

static void weights_decide_whatever_the_size_of_turns_and_groups(void **state)
{
    struct player a, b, c[2];
    join(*state, &a, "a", 1, 0.003);
    join(*state, &b, "b", 1, 0.09);
    join(*state, &c[0], "c", 2, 0.02);
    join(*state, &c[1], "c", 2, 0.02);
    play(*state, 5000);
    double total = a.used_s + b.used_s + c[0].used_s + c[1].used_s;
    assert_float_equal(a.used_s / total, 0.25, 0.005);
    assert_float_equal(b.used_s / total, 0.25, 0.005);
    assert_float_equal(c[0].used_s / total, 0.25, 0.005);
}

static void a_newcomer_starts_level(void **state)
{
    struct player old, young;
    join(*state, &old, "old", 1, 0.02);
    play(*state, 1000);
    join(*state, &young, "young", 1, 0.02);
    play(*state, 10);
    assert_float_equal(young.used_s, 0.1, 0.021);
}

static void a_stream_of_short_tasks_gets_only_its_share(void **state)
{
    struct player long_one, short_one;
    join(*state, &long_one, "long", 3, 0.02);
    for (unsigned i = 0; i < 100; i++) {
        join(*state, &short_one, "short", 1, 0.02);
        while (play(*state, 1) != &short_one)
            continue;
        turns_leave(*state, &short_one.seat);
    }
    assert_float_equal(long_one.used_s, 3 * 100 * 0.02, 0.1);
}

static void turns_missed_between_two_tasks_are_made_up(void **state)
{
    struct player steady, changing;
    double used_s = 0;
    join(*state, &steady, "steady", 1, 0.02);
    for (unsigned i = 0; i < 100; i++) {
        join(*state, &changing, "changing", 1, 0.02);
        play(*state, 12);
        used_s += changing.used_s;
        turns_leave(*state, &changing.seat);
        play(*state, 3);
    }
    assert_float_equal(used_s / steady.used_s, 1, 0.02);
}

static void a_new_weight_holds_at_once(void **state)
{
    struct player a, b;
    join(*state, &a, "a", 1, 0.02);
    join(*state, &b, "b", 0.001, 0.02);
    play(*state, 10);
    turns_join(*state, &b.seat, "b", 1);
    b.used_s = 0;
    play(*state, 20);
    assert_float_equal(b.used_s, 0.2, 0.021);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(the_tasks_of_a_group_rotate, make_turns, free_turns),
        cmocka_unit_test_setup_teardown(weights_decide_whatever_the_size_of_turns_and_groups, make_turns,
                                        free_turns),
        cmocka_unit_test_setup_teardown(a_newcomer_starts_level, make_turns, free_turns),
        cmocka_unit_test_setup_teardown(a_stream_of_short_tasks_gets_only_its_share, make_turns, free_turns),
        cmocka_unit_test_setup_teardown(turns_missed_between_two_tasks_are_made_up, make_turns, free_turns),
        cmocka_unit_test_setup_teardown(a_new_weight_holds_at_once, make_turns, free_turns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
