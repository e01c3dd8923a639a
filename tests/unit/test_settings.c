/* The settings' values, the configuration file and the mixing rules. */
#include "tests/unit/unit.h"

#include <string.h>
#include <unistd.h>

#include "client/settings/file.h"
#include "client/settings/hours.h"
#include "client/settings/rules.h"

static int set_up(void **state)
{
    *state = settings_create();
    return 0;
}

static int tear_down(void **state)
{
    settings_destroy(*state);
    return 0;
}

static bool read_text(struct settings *settings, const char *text, GError **error)
{
    g_autofree char *path = NULL;
    close(g_file_open_tmp("XXXXXX.conf", &path, NULL));
    assert_true(g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_NONE, 0600, NULL));
    bool good = settings_read(settings, path, error);
    unlink(path);
    return good;
}

static void every_default_is_valid(void **state G_GNUC_UNUSED)
{
    for (const struct setting *setting = settings_table; setting->name; setting++) {
        struct setting_value *value = setting_value_create(setting, setting->fallback, "default", NULL);
        assert_non_null(value);
        setting_value_unref(value);
    }
}

static void the_narrowest_value_wins_and_is_traced(void **state)
{
    assert_true(read_text(*state,
                          "\xef\xbb\xbf# it's a comment\r\n\r\ntasks_per_gpu = 2 # another\r\n"
                          "gpu \"0000:0A:00.0\" {\r\n tasks_per_gpu = 3\r\n}\r\n"
                          "app \"a#b\" { sync = block }\r\nproject \"http://p.invalid\" { sync = spin }",
                          NULL));
    struct setting_scope scope = {.gpu = "GPU-1", .gpu_pci = "0000:0a:00.0", .project = "http://p.invalid/"};
    assert_int_equal(settings_int(*state, "tasks_per_gpu", NULL), 2);
    assert_int_equal(settings_int(*state, "tasks_per_gpu", &scope), 3);
    assert_true(g_str_has_suffix(settings_origin(*state, "tasks_per_gpu", &scope), ".conf:5"));
    assert_string_equal(settings_text(*state, "sync", &scope), "spin");
    scope.app = "a#b";
    assert_string_equal(settings_text(*state, "sync", &scope), "block");
    assert_string_equal(settings_origin(*state, "fft", &scope), "default");

    assert_true(settings_override(*state, "tasks_per_gpu", "4", "--flag", NULL));
    assert_int_equal(settings_int(*state, "tasks_per_gpu", &scope), 4);
    assert_string_equal(settings_origin(*state, "tasks_per_gpu", &scope), "--flag");
}

static void any_line_end_closes_a_comment(void **state)
{
    assert_true(read_text(*state, "# old\rallow_cpu = TRUE\r", NULL));
    assert_true(settings_bool(*state, "allow_cpu", NULL));
}

static void expect_message(const GError *error, const char *part)
{
    if (!error || !strstr(error->message, part))
        fail_msg("'%s' lacks '%s'", error ? error->message : "no error", part);
}

static void a_mistake_names_its_line_and_changes_nothing(void **state)
{
    static const char *const mistakes[][2] = {
        {"tasks_per_gpu = 0", "from 1 to 64, or auto"},
        {"tasks_per_gpu = 1.5", "whole number"},
        {"checkpoint_seconds = nan", "not a number"},
        {"sync = sometimes", "block|spin"},
        {"allow_cpu = maybe", "neither"},
        {"task_per_gpu = 1", "the nearest is 'tasks_per_gpu'"},
        {"Tasks-Per-GPU = 1", "the nearest is 'tasks_per_gpu'"},
        {"app x { wieght = 2 }", "the nearest is 'weight'"},
        {"battery = true", "the nearest is 'pause_on_battery'"},
        {"[gpu]", "a section is"},
        {"projects x { }", "a section is"},
        {"use_gpus = a, b", "needs quotes"},
        {"tasks_per_gpu =", "missing"},
        {"tasks_per_gpu = # later", "missing"},
        {"app x { sync = }", "missing"},
        {"allow_cpu", "missing"},
        {"http = nowhere", "http"},
        {"work_hours = \"9-25\"", "not a span"},
        {"version = 99", "newer"},
        {"proxy = \"open", "quote is not closed"},
        {"app x {", "section is not closed"},
        {"/* open", "comment is not closed"},
        {"app x { gpu y { } }", "cannot stand inside app"},
        {"app x { allow_cpu = true }", "cannot be set for one app"},
    };
    assert_true(read_text(*state, "fft = library", NULL));
    for (size_t i = 0; i < G_N_ELEMENTS(mistakes); i++) {
        g_autofree char *text = g_strconcat("# one\r\n/* two */ gpu g { }\nfft = fused // three\n",
                                            mistakes[i][0], "\n\nsync = block\n", NULL);
        g_autoptr(GError) error = NULL;
        read_text(*state, text, &error);
        expect_message(error, mistakes[i][1]);
        expect_message(error, ".conf:4: ");
        assert_string_equal(settings_text(*state, "fft", NULL), "library");
    }
}

static void sections_nest_and_may_be_repeated(void **state)
{
    assert_true(
        read_text(*state,
                  "gpu g {\n weight = 2\n project p { app a { weight = 3 } app b { } }\n sync = spin\n}\n"
                  "app a { weight = 4 }\napp a { sync = block }\nproxy =\n",
                  NULL));
    assert_int_equal(settings_int(*state, "weight", &(struct setting_scope){"g", NULL, "p", "a"}), 3);
    assert_int_equal(settings_int(*state, "weight", &(struct setting_scope){"g", NULL, "p", "b"}), 2);
    assert_int_equal(settings_int(*state, "weight", &(struct setting_scope){"h", NULL, "p", "a"}), 4);
    assert_int_equal(settings_int(*state, "weight", NULL), 1);
    assert_string_equal(settings_text(*state, "sync", &(struct setting_scope){.gpu = "g"}), "spin");
    assert_string_equal(settings_text(*state, "sync", NULL), "block");
}

static void a_rule_that_can_never_be_met_is_refused(void **state)
{
    static const char *const cases[][2] = {
        {"app a { min_per_gpu = 2 }", "tasks_per_gpu is 1 (default)"},
        {"tasks_per_gpu = 3 app a { min_per_gpu = 2 max_per_gpu = 1 }", "max_per_gpu is 1"},
        {"tasks_per_gpu = 3 project p { min_per_gpu = 2 } project q { min_per_gpu = 2 }", "exceeds"},
        {"tasks_per_gpu = 3 app a { min_per_gpu = 1 never_with = b } app b { min_per_gpu = 1 }",
         "never_with"},
        {"app a { never_with = \"b, a\" }", "its own application"},
        {"app a { use_gpus = \",\" }", "names no card"},
        {"gpu g { tasks_per_gpu = 2 } app a { min_per_gpu = 2 }", NULL},
        {"tasks_per_gpu = 3 project p { min_per_gpu = 2 app a { min_per_gpu = 2 } }", NULL},
        {"app a { min_per_gpu = 1 use_gpus = g } app b { min_per_gpu = 1 use_gpus = h }", NULL},
    };
    g_autoptr(GArray) cards = g_array_new(FALSE, FALSE, sizeof(struct setting_scope));
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        assert_true(read_text(*state, cases[i][0], NULL));
        assert_int_equal(rules_check(*state, cards, &error), !cases[i][1]);
        if (cases[i][1])
            expect_message(error, cases[i][1]);
    }
}

static void hours_may_cross_midnight_and_name_days(void **state G_GNUC_UNUSED)
{
    enum { MONDAY, FRIDAY = 4, SATURDAY, SUNDAY };
    assert_true(hours_include("", MONDAY, 0));
    assert_true(hours_include("22:00-07:00", MONDAY, 6 * 60 + 59));
    assert_false(hours_include("22:00-07:00", MONDAY, 7 * 60));
    assert_true(hours_include("22:30-7, Sat-Sun 0-24", SUNDAY, 12 * 60));
    assert_false(hours_include("22:30-7, Sat-Sun 0-24", FRIDAY, 22 * 60 + 29));
    assert_true(hours_include("fri 22-2", SATURDAY, 60));
    assert_false(hours_include("fri 22-2", FRIDAY, 60));
    assert_true(hours_include("sun-mon 22-2", MONDAY, 60));
    assert_false(hours_check("8-8", NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_default_is_valid),
        cmocka_unit_test(hours_may_cross_midnight_and_name_days),
        cmocka_unit_test_setup_teardown(sections_nest_and_may_be_repeated, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_rule_that_can_never_be_met_is_refused, set_up, tear_down),
        cmocka_unit_test_setup_teardown(any_line_end_closes_a_comment, set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_narrowest_value_wins_and_is_traced, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_mistake_names_its_line_and_changes_nothing, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
