/* The commands `run` and `watch`. */
#include <string.h>
#include <unistd.h>

#include "client/base/address.h"
#include "client/base/log_relay.h"
#include "client/commands/command.h"
#include "client/daemon/daemon.h"
#include "common/error.h"
#include "common/kind.h"
#include "common/log.h"

static const struct flag flags[] = {
    {"tasks-per-gpu", "N|auto", "Tasks that share a card at one time", "tasks_per_gpu"},
    {"sync", "block|spin", "Sleep or poll while the card works", "sync"},
    {"backend", "auto|cuda|opencl|cpu", "The API to use; a named one never falls back", "backend"},
    {"allow-cpu", NULL, "Use the processor as one more device", "allow_cpu"},
    {"until-idle", NULL, "Exit when nothing is left to run, upload or report"},
    {"checkpoint-seconds", "S", "Seconds between a task's checkpoints", "checkpoint_seconds"},
    {"http", "ADDR:PORT|off", "Where to serve the dashboard and the JSON API", "http"},
    {"gui-rpc", "ADDR:PORT|off", "Where to serve BOINC's control tools", "gui_rpc"},
    {"trace", "FILE", "Have the workers write a trace of their turns"},
    {"verbose", NULL, "Log more"},
    {NULL},
};

static const struct flag watch_flags[] = {
    {"boinc", "ADDR:PORT", "The stock client's GUI RPC (127.0.0.1:31416)", "watch_boinc"},
    {"http", "ADDR:PORT|off", "Where to serve the dashboard and the JSON API", "http"},
    {"verbose", NULL, "Log more"},
    {NULL},
};

static bool is_default(const struct invocation *invocation, const char *setting)
{
    return g_str_equal(settings_origin(invocation->settings, setting, NULL), SETTINGS_DEFAULT_ORIGIN);
}

/* The first worker writes `path`, and later ones add a number to it. */
static bool check_earlier_traces(const char *path, GError **error)
{
    g_autofree char *folder = g_path_get_dirname(path), *name = g_path_get_basename(path);
    g_autofree char *stem = g_strconcat(name, ".", NULL);
    g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);
    for (const char *entry; dir && (entry = g_dir_read_name(dir));) {
        g_autofree char *other = g_build_filename(folder, entry, NULL);
        if (g_str_has_prefix(entry, stem) &&
            g_regex_match_simple("^[1-9][0-9]*$", entry + strlen(stem), G_REGEX_RAW, 0) &&
            !kind_may_trace(other, error))
            return false;
    }
    return kind_may_trace(path, error);
}

/* A worker that cannot write its trace would not start, and its card would get the blame. */
static bool check_trace(const char *path, GError **error)
{
    if (g_file_test(path, G_FILE_TEST_IS_DIR))
        return error_set(error, ERROR_IO, "--trace: %s is a folder", path);
    g_autofree char *folder = g_path_get_dirname(path), *inside = g_strconcat(folder, "/.", NULL);
    return access(g_file_test(path, G_FILE_TEST_EXISTS) ? path : inside, W_OK) == 0 ||
           error_system(error, "--trace: cannot write %s", path);
}

static bool serve(const struct invocation *invocation, bool watch_only, GError **error)
{
    log_configure(g_getenv("JOURNAL_STREAM") && !isatty(STDERR_FILENO) ? LOG_STYLE_JOURNAL : LOG_STYLE_DATED,
                  command_flag(invocation, "verbose") ? LOG_LEVEL_DEBUG : LOG_LEVEL_INFO);
    static const char *const ports[] = {"http", "gui_rpc"};
    for (size_t i = 0; i < G_N_ELEMENTS(ports); i++)
        if (invocation->state_dir_named && is_default(invocation, ports[i]))
            settings_override(invocation->settings, ports[i], ADDRESS_OFF, "--state-dir", NULL);

    const char *trace = command_flag(invocation, "trace");
    g_autofree char *trace_path = trace ? g_canonicalize_filename(trace, NULL) : NULL;
    if (trace_path && (!check_trace(trace_path, error) || !check_earlier_traces(trace_path, error)))
        return false;
    struct services services = {.settings = invocation->settings,
                                .state_dir = invocation->state_dir,
                                .trace_path = trace_path,
                                .watch_only = watch_only,
                                .until_idle = command_flag(invocation, "until-idle") != NULL};
    return log_relay_start(error) && daemon_run(&services, error);
}

static bool run(const struct invocation *invocation, GError **error)
{
    return serve(invocation, false, error);
}

static bool watch(const struct invocation *invocation, GError **error)
{
    return settings_override(invocation->settings, "watch", "true", "pulsard watch", error) &&
           settings_override(invocation->settings, "gui_rpc", ADDRESS_OFF, "pulsard watch", error) &&
           serve(invocation, true, error);
}

const struct command watch_command = {
    "watch",           NULL,        "Measure a stock BOINC client's tasks, and run none", watch_flags,
    .is_daemon = true, .run = watch};
const struct command run_command = {"run", NULL, "Run the daemon", flags, .is_daemon = true, .run = run};
