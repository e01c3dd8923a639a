/* The command `submit`, which queues files for the search and can wait for their results. */
#include <math.h>
#include <stdio.h>

#include "client/base/values.h"
#include "client/commands/call.h"
#include "client/commands/output.h"
#include "client/commands/spool/caller.h"
#include "common/clock.h"
#include "common/error.h"
#include "common/file.h"
#include "common/log.h"
#include "common/progress.h"
#include "workunits/options/options.h"

#define POLL_S 0.1
#define POLL_WITHOUT_DAEMON_S 0.5
/* The daemon counts every task of the submission at each look. */
#define POLL_FOR_A_TASK_S 2e-5
#define DEVICE_CHECK_S 2.0

/* Those between the first three and out-dir go to the search as they are. */
static const struct flag flags[] = {
    {"template-bank-file", "BANK", "The orbits to try; a .dat or .tim needs none", .letter = 't'},
    {"zaplist-file", "ZAP", "Bands of interference to blank when whitening", .letter = 'l'},
    {"known", "PAR", "Pulsars to zap: their .par files, one after the other"},
    {"false-alarm", "P", "False-alarm probability", .letter = 'A'},
    {"padding", "FACTOR", "Lengthen the series by this factor", .letter = 'P'},
    {"f0", "HZ", "Highest fundamental frequency", .letter = 'f'},
    {"box", "BINS", "Width of the running median", .letter = 'B'},
    {"whitening", NULL, "Whiten the series first", .letter = 'W'},
    {"no-whitening", NULL, "Do not whiten a .dat or .tim"},
    {"fmin", "HZ", "Lowest fundamental frequency"},
    {"bank-kind", "KIND", "What the bank's columns mean: " OPTIONS_BANK_KINDS},
    {"zap-kind", "KIND", "What the zap list's columns mean: " OPTIONS_ZAP_KINDS},
    {"velocity", "V/C", "Toward the source, for PRESTO's lists on barycentred data"},
    {"signed", "yes|no", "Whether an 8-bit .tim has signed samples"},
    {"out-dir", "DIR", "Where the results go (default: the current folder)"},
    {"app", "NAME", "The application that the tasks count as, for weights and rules"},
    {"wait", NULL, "Return when every task has ended; fail if any did"},
    {NULL},
};

static json_t *search_flags(const struct invocation *invocation)
{
    json_t *words = json_array();
    for (const struct flag *flag = flags + 3; !g_str_equal(flag->name, "out-dir"); flag++) {
        const char *value = command_flag(invocation, flag->name);
        if (value)
            json_array_append_new(words, flag->letter ? json_sprintf("-%c", flag->letter)
                                                      : json_sprintf("--%s", flag->name));
        if (value && flag->value)
            json_array_append_new(words, values_text(value));
    }
    return words;
}

/* Dots are left in, since only the kernel knows where "link/.." leads. After an error, it returns NULL. */
static json_t *absolute(const char *path, GError **error)
{
    if (!path || *error)
        return NULL;
    g_autofree char *here = g_get_current_dir();
    g_autofree char *whole = g_path_is_absolute(path) ? g_strdup(path) : g_build_filename(here, path, NULL);
    json_t *text = json_string(whole);
    if (!text)
        error_set(error, ERROR_VALUE, "%s: the name is not UTF-8", whole);
    return text;
}

/* A folder stands for the series in it. */
static void add_operand(json_t *files, const char *operand, GError **error)
{
    if (*error || !g_file_test(operand, G_FILE_TEST_IS_DIR)) {
        json_array_append_new(files, absolute(operand, error));
        return;
    }
    g_autoptr(GPtrArray) paths = file_list(operand, formats_is_series, error);
    if (paths && paths->len == 0)
        error_set(error, ERROR_VALUE, "%s: this folder has no .dat, .tim, .bin4 or .binary file", operand);
    for (unsigned i = 0; paths && i < paths->len; i++)
        json_array_append_new(files, absolute(paths->pdata[i], error));
}

static json_t *describe(const struct invocation *invocation, GError **error)
{
    const char *out_dir = command_flag(invocation, "out-dir");
    json_t *files = json_array();
    json_t *body = json_pack("{so so}", "files", files, "flags", search_flags(invocation));
    for (char **file = invocation->operands; *file; file++)
        add_operand(files, *file, error);
    json_object_set_new(body, "bank", absolute(command_flag(invocation, "template-bank-file"), error));
    json_object_set_new(body, "zap", absolute(command_flag(invocation, "zaplist-file"), error));
    json_object_set_new(body, "known", absolute(command_flag(invocation, "known"), error));
    json_object_set_new(body, "app", values_text(command_flag(invocation, "app")));
    json_object_set_new(body, "out_dir", absolute(out_dir ? out_dir : "", error));
    if (*error)
        g_clear_pointer(&body, json_decref);
    return body;
}

struct tally {
    struct call_range range;
    size_t open, done, failed;
    size_t named; /* of the failed */
    bool told_of_trouble;
    struct progress bar;
};

static void name_failure(json_t *record, void *data)
{
    struct tally *tally = data;
    const char *state = values_get_text(record, "state", "");
    if (g_str_equal(state, "done"))
        return;
    tally->named++;
    log_error("%s %s: %s", values_get_text(record, "task", ""), state, values_get_text(record, "error", ""));
}

/* The records only name the failures, since they may be dropped before they are seen. */
static bool take_count(const struct invocation *invocation, struct tally *tally, GError **error)
{
    json_auto_t *counts = call_outcomes(invocation, &tally->range, error);
    progress_erase(&tally->bar);
    size_t failed = (size_t)values_get_real(counts, "failed");
    if (!counts ||
        (failed > tally->failed && !call_records(invocation, &tally->range, name_failure, tally, error)))
        return false;
    tally->open = (size_t)values_get_real(counts, "open");
    tally->done = (size_t)values_get_real(counts, "done");
    tally->failed = failed;
    return true;
}

/* The tasks outlast a full disk, and a restart of another user's daemon, in which its state cannot be read.
 */
static bool count_ended(const struct invocation *invocation, struct tally *tally, GError **error)
{
    g_autoptr(GError) fault = NULL;
    if (take_count(invocation, tally, &fault))
        return true;
    if (error_kind(fault) == ERROR_STORAGE) {
        if (!tally->told_of_trouble)
            log_info("still waiting: %s", fault->message);
        tally->told_of_trouble = true;
        return true;
    }
    if (spool_is_needed(invocation) && !call_finds_daemon(invocation))
        return true;
    g_propagate_error(error, g_steal_pointer(&fault));
    return false;
}

static bool sum_up(const struct tally *tally, size_t count)
{
    if (tally->failed > tally->named)
        log_error("%zu of %zu tasks failed or were cancelled; the records of %zu are gone (see keep_records)",
                  tally->failed, count, tally->failed - tally->named);
    if (tally->done + tally->failed < count)
        log_error("the state no longer knows of %zu of the %zu tasks", count - tally->done - tally->failed,
                  count);
    return tally->done == count;
}

/* False if the daemon cannot be asked. */
static bool lacks_device(const struct invocation *invocation)
{
    json_auto_t *reply = call_api(invocation, "GET", "/api/devices", NULL, NULL);
    const json_t *devices = json_object_get(reply, "devices");
    for (size_t i = 0; i < json_array_size(devices); i++)
        if (json_is_true(json_object_get(json_array_get(devices, i), "usable")))
            return false;
    return reply != NULL;
}

static bool wait_for(const struct invocation *invocation, const json_t *tasks, GError **error)
{
    size_t count = json_array_size(tasks);
    json_int_t first = json_integer_value(json_object_get(json_array_get(tasks, 0), "id"));
    struct tally tally = {.range = {0, first, first + (json_int_t)count - 1}, .open = count};
    fflush(stdout);
    double check_at = clock_now() + DEVICE_CHECK_S;
    for (bool told = false; count_ended(invocation, &tally, error);) {
        if (tally.open == 0)
            return sum_up(&tally, count);
        bool running = call_finds_daemon(invocation);
        if (!running && !told)
            log_info("waiting for a daemon; start one with 'pulsard run'");
        told |= !running;
        if (running && clock_now() >= check_at) {
            bool lacks = lacks_device(invocation);
            if (lacks)
                log_info("waiting for a device that can be used; 'pulsard status' says why there is none");
            check_at = lacks ? INFINITY : clock_now() + DEVICE_CHECK_S;
        }
        g_autofree char *label = g_strdup_printf("%zu of %zu", count - tally.open, count);
        progress_draw(&tally.bar, (double)(count - tally.open) / (double)count, label);
        clock_sleep((running ? POLL_S : POLL_WITHOUT_DAEMON_S) + POLL_FOR_A_TASK_S * (double)count);
    }
    progress_erase(&tally.bar);
    return false;
}

static bool submit(const struct invocation *invocation, GError **error)
{
    json_t *body = describe(invocation, error);
    if (!body)
        return false;
    json_auto_t *reply = spool_is_needed(invocation)
                             ? spool_submit(invocation, body, error)
                             : call_api(invocation, "POST", "/api/submit", body, error);
    if (!reply)
        return false;
    const json_t *tasks = json_object_get(reply, "tasks");
    for (size_t i = 0; i < json_array_size(tasks); i++)
        output_line("queued %s, for %s", values_get_text(json_array_get(tasks, i), "task", ""),
                    values_get_text(json_array_get(tasks, i), "output", ""));
    const char *batch = values_get_text(reply, "batch", NULL);
    if (!command_flag(invocation, "wait")) {
        if (batch)
            output_line("Run 'pulsard collect' to fetch the results.");
        return true;
    }
    bool done = wait_for(invocation, tasks, error);
    if (batch && *error)
        log_info("the tasks stay queued; fetch their results with 'pulsard collect'");
    return !*error && (!batch || spool_collect(invocation, batch, error)) && done;
}

const struct command submit_command = {
    "submit", "FILE...",    "Queue a search of each file; NAME.ext gives NAME.cand", flags, 1,
    G_MAXINT, .run = submit};
