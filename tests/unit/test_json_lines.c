/* A child's end of its socket, with the test in the daemon's place. */
#include <math.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/error.h"
#include "common/json_lines.h"
#include "tests/unit/unit.h"

enum { DAEMON = 40, DIGITS = 4, LINE_LIMIT = 20 };

static int connect_ends(void **state)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    dup2(ends[1], DAEMON);
    close(ends[1]);
    dup2(ends[0], JSON_LINES_DESCRIPTOR);
    if (ends[0] != JSON_LINES_DESCRIPTOR)
        close(ends[0]);
    *state = json_lines_open(DIGITS, LINE_LIMIT);
    return !*state;
}

static int free_end(void **state)
{
    json_lines_free(*state);
    return 0;
}

static void say(const char *text)
{
    assert_int_equal(write(DAEMON, text, strlen(text)), strlen(text));
}

static json_int_t next_id(struct json_lines *lines, double timeout_s)
{
    json_auto_t *message = json_lines_receive(lines, -1, timeout_s, NULL);
    return json_integer_value(json_object_get(message, "id"));
}

static void messages_come_whole_and_before_the_end(void **state)
{
    say("{\"id\":");
    assert_int_equal(next_id(*state, 0), 0);
    say("1}\n{\"id\":2}\n");
    close(DAEMON);
    assert_int_equal(next_id(*state, INFINITY), 1);
    assert_int_equal(next_id(*state, 0), 2);
    assert_false(json_lines_ended(*state));
    assert_int_equal(next_id(*state, INFINITY), 0);
    assert_true(json_lines_ended(*state));
    json_lines_send(*state, json_object()); /* raises no SIGPIPE */
}

static void bad_and_long_lines_are_errors(void **state)
{
    g_autoptr(GError) bad = NULL, overlong = NULL;
    say("[]\n{\"id\": 12345678901234567");
    assert_null(json_lines_receive(*state, -1, 0, &bad));
    assert_int_equal(error_kind(bad), ERROR_FORMAT);
    assert_null(json_lines_receive(*state, -1, 0, &overlong));
    assert_int_equal(error_kind(overlong), ERROR_VALUE);
}

static void reals_are_sent_with_the_digits_given(void **state)
{
    json_lines_send(*state, json_pack("{sf}", "s", 1 / 3.0));
    char line[32] = "";
    assert_true(read(DAEMON, line, sizeof line - 1) > 0);
    assert_string_equal(line, "{\"s\":0.3333}\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(messages_come_whole_and_before_the_end, connect_ends, free_end),
        cmocka_unit_test_setup_teardown(bad_and_long_lines_are_errors, connect_ends, free_end),
        cmocka_unit_test_setup_teardown(reals_are_sent_with_the_digits_given, connect_ends, free_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
