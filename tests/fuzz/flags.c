/* The target for command lines, which have a word on each line. */
#include <string.h>

#include "client/commands/call.h"
#include "client/commands/command.h"
#include "client/sources/boinc/builtin.h"
#include "common/error.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/wrap.h"
#include "workunits/options/names.h"
#include "workunits/options/options.h"
#include "workunits/program/commands.h"

#define COMMAND_LIMIT 64

/* The real commands, which here do nothing once their line is understood. Those with --for read
 * its value themselves, so they run as far as their call to the daemon. */
extern const struct command *const real_commands[] REAL(commands_table);
const struct command *idle_commands[COMMAND_LIMIT] WRAPS(commands_table);

static bool do_nothing(const struct invocation *invocation, GError **error G_GNUC_UNUSED)
{
    return invocation->state_dir != NULL;
}

STAND_IN(bool, settings_read,
         (G_GNUC_UNUSED struct settings * settings, G_GNUC_UNUSED const char *path,
          G_GNUC_UNUSED GError **error))
{
    return true;
}

STAND_IN(json_t *, call_api,
         (G_GNUC_UNUSED const struct invocation *invocation, G_GNUC_UNUSED const char *method,
          G_GNUC_UNUSED const char *path, json_t *body, GError **error))
{
    const json_t *seconds = json_object_get(body, "seconds");
    g_assert_true(json_is_null(seconds) || json_number_value(seconds) > 0);
    json_decref(body);
    error_set(error, ERROR_IO, "there is no daemon");
    return NULL;
}

static void read_ours(char **words)
{
    static struct command copies[COMMAND_LIMIT];
    for (size_t i = 0; real_commands[i]; i++) {
        copies[i] = *real_commands[i];
        if (!g_strv_contains((const char *[]){"pause", "drain", "resume", NULL}, copies[i].name))
            copies[i].run = do_nothing;
        idle_commands[i] = &copies[i];
    }
    if (words[0])
        command_main((int)g_strv_length(words), words);
}

static void read_search(char **words)
{
    GError *error = NULL;
    g_autoptr(Options) options = options_parse((const char *const *)words, NULL, &error);
    if (fuzz_check(options, &error, NULL))
        g_assert_true(options->padding >= 1 && options->padding <= 10 && options->f0 >= 0);
}

/* With --help it reads every flag, and makes nothing. */
static void read_bank(const struct part *part)
{
    g_autofree char *lines = g_strconcat("--help\n", part->data, NULL);
    g_auto(GStrv) words = g_strsplit(lines, "\n", -1);
    bank_main((const char *const *)words);
}

/* Whatever a server writes, the search is given the task's own files only. */
static void read_task(const struct part *part)
{
    GError *error = NULL;
    json_auto_t *record = json_pack("{s[{ssss}] s[{ssss}]}", "inputs", "name", "data", "open_name", "in.bin4",
                                    "outputs", "name", "result", "open_name", "out");
    struct boinc_job *job = boinc_job_from_json(record);
    g_free(job->command_line);
    job->command_line = g_utf8_make_valid(part->data, -1);
    g_auto(GStrv) words = builtin_arguments(job, &error);
    if (fuzz_check(words, &error, NULL))
        for (char **word = words; *word; word++)
            g_assert_true(!strchr(*word, '/') || g_str_equal(*word, "./data") ||
                          g_str_equal(*word, "./result"));
    boinc_job_free(job);
}

void fuzz_flags(const GArray *parts)
{
    FUZZ_EACH (part, parts) {
        g_auto(GStrv) words = g_strsplit(part->data, "\n", -1);
        if (g_str_equal(part->label, "pulsard")) {
            read_ours(words);
        } else if (g_str_equal(part->label, "task")) {
            read_task(part);
        } else if (g_str_equal(part->label, "bank")) {
            read_bank(part);
        } else if (g_str_equal(part->label, "link")) {
            fuzz_write("link", part->data, part->size);
            g_free(names_follow(".", "link"));
        } else {
            read_search(words);
        }
    }
}
