#include "tests/unit/unit.h"

#include <string.h>
#include <unistd.h>

#include "client/settings/file.h"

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

static void a_mistake_names_its_line_and_changes_nothing(void **state)
{
    static const char *const mistakes[] = {
        "tasks_per_gpu = 0", "tasks_per_gpu = 1.5", "checkpoint_seconds = nan",
        "sync = sometimes",  "allow_cpu = maybe",   "no_such_thing = 1",
        "http = nowhere",    "version = 99",        "app x { allow_cpu = true }"};
    assert_true(read_text(*state, "fft = library", NULL));
    for (size_t i = 0; i < G_N_ELEMENTS(mistakes); i++) {
        g_autofree char *text =
            g_strconcat("# one\n/* two */\nfft = fused // three\n", mistakes[i], "\n", NULL);
        g_autoptr(GError) error = NULL;
        assert_false(read_text(*state, text, &error));
        assert_true(error && strstr(error->message, ".conf:4: "));
        assert_string_equal(settings_text(*state, "fft", NULL), "library");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_default_is_valid),
        cmocka_unit_test_setup_teardown(any_line_end_closes_a_comment, set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_narrowest_value_wins_and_is_traced, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_mistake_names_its_line_and_changes_nothing, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
