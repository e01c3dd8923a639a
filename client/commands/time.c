/* The command `time`: runs any program with the library of preload/ in it, and says what it used. */
#include <errno.h>
#include <event2/event.h>
#include <math.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/base/child.h"
#include "client/base/values.h"
#include "client/commands/command.h"
#include "client/core/task.h"
#include "client/sensors/onlooker.h"
#include "common/clock.h"
#include "common/error.h"
#include "common/file.h"
#include "common/kind.h"
#include "common/log.h"

/* As the shell's. */
enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127, EXIT_SIGNAL = 128 };

enum { KERNELS_SHOWN = 5 };

static const struct flag flags[] = {
    {"sync", "block|spin", "Sleep while the card works, or leave the program's waits as they are", "sync"},
    {"weight", "W", "Its claim to GPU time, against other measured programs'", "weight"},
    {"duty-limit", "PERCENT", "The most of its time that the card works", "duty_limit"},
    {"turns", NULL, "Take turns on the card with other programs that do"},
    {"allow-cpu", NULL, "Count the processor as a card, if the program uses it through OpenCL", "allow_cpu"},
    {"times", "FILE", "Also write the record, as JSON"},
    {NULL},
};

static const int passed_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM};

static const struct kind record_kind = {"a record of pulsard time",
                                        "\\{\n  \"task\": .*\n  \"project\": \"time\",\n"};

struct run {
    char **words;
    const char *sync;
    double began, started, elapsed_s; /* clock_now(), Unix time, and the length */
    int status;
    struct rusage usage;
    struct onlooker_result result;
    struct profile profile;
};

static volatile sig_atomic_t running; /* the command's process, or 0 */

/* A key on the terminal reaches the whole process group, so the command has had that signal already. A hangup
 * reaches only the session's leader. */
static void pass_signal(int number, siginfo_t *info, void *context G_GNUC_UNUSED)
{
    int saved = errno;
    bool from_key = info->si_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT);
    if (running && !from_key && info->si_pid != running)
        kill(running, number);
    errno = saved;
}

/* Returns 0 or an errno. */
static int spawn(char **words, char **environment)
{
    sigset_t passed, before;
    sigemptyset(&passed);
    for (size_t i = 0; i < G_N_ELEMENTS(passed_signals); i++)
        sigaddset(&passed, passed_signals[i]);
    sigprocmask(SIG_BLOCK, &passed, &before);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &before);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    pid_t pid;
    int failure = posix_spawnp(&pid, words[0], NULL, &attributes, words, environment);
    posix_spawnattr_destroy(&attributes);
    running = failure ? 0 : pid;
    struct sigaction action = {.sa_sigaction = pass_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
    for (size_t i = 0; i < G_N_ELEMENTS(passed_signals); i++)
        sigaction(passed_signals[i], &action, NULL);
    signal(SIGPIPE, SIG_IGN);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return failure;
}

static void on_child(evutil_socket_t number G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *data)
{
    struct run *run = data;
    if (running && wait4(running, &run->status, WNOHANG, &run->usage) == running) {
        running = 0;
        run->elapsed_s = clock_now() - run->began;
    }
}

static double seconds_of(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec * 1e-6;
}

/* Returns 0, or the errno with which the command could not be started. */
static int measure(struct run *run, struct event_base *base, struct ledger *ledger)
{
    g_auto(GStrv) environment = ledger_environment(ledger, g_get_environ());
    struct event *ended = evsignal_new(base, SIGCHLD, on_child, run);
    evsignal_add(ended, NULL);
    run->started = clock_wall();
    run->began = clock_now();
    int failure = spawn(run->words, environment);
    if (!failure) {
        sigset_t child;
        sigemptyset(&child);
        sigaddset(&child, SIGCHLD);
        sigprocmask(SIG_UNBLOCK, &child, NULL);
        struct onlooker *onlooker = onlooker_start(base, ledger, running);
        while (running)
            event_base_loop(base, EVLOOP_ONCE);
        run->result = onlooker_finish(onlooker, run->elapsed_s);
        run->result.times.cpu_s = seconds_of(run->usage.ru_utime) + seconds_of(run->usage.ru_stime);
        if (g_str_equal(run->result.times.gpu_method, ESTIMATE_PROBES))
            run->profile = ledger_profile(ledger, &run->result.sum, run->elapsed_s);
    }
    event_free(ended);
    return failure;
}

static void append_profile(GString *text, const struct profile *profile)
{
    g_string_append_printf(text, "gaps     %8.3f s%s\nlaunches %8.0f (%.0f a second)\n", profile->gaps_s,
                           profile_is_launch_bound(profile) ? " (the card waits for its launches)" : "",
                           profile->launches, profile_launch_rate(profile));
    for (const struct profile_kernel *each = profile->kernels;
         each < profile->kernels + KERNELS_SHOWN && *each->name; each++)
        g_string_append_printf(text, "kernel   %8.3f s %3.0f %% %9.0f  %s\n", each->gpu_s,
                               100 * each->gpu_s / profile->kernel_s, each->launches, each->name);
}

static void append_clock(GString *text, const json_t *conditions)
{
    double clock = values_get_reading(conditions, "clock_mhz");
    if (isnan(clock))
        return;
    g_string_append_printf(text, "clock    %8.0f MHz", clock);
    g_auto(GStrv) causes = values_to_strv(json_object_get(conditions, "throttle"));
    g_autofree char *joined = g_strjoinv(", ", causes);
    if (*causes)
        g_string_append_printf(text, ", held down for %.0f %% of the time (%s)",
                               100 * values_get_real(conditions, "throttled"), joined);
    g_string_append_c(text, '\n');
}

static void print_times(const struct run *run)
{
    const struct onlooker_result *result = &run->result;
    const struct times *times = &result->times;
    g_autoptr(GString) text = g_string_new(NULL);
    if (isfinite(times->gpu_s))
        g_string_printf(text, "gpu      %8.3f s +- %.3f (%s)\nwaiting  %8.3f s\n", times->gpu_s,
                        times->gpu_error_s, times->gpu_method, times->wait_s);
    else
        g_string_assign(text, "gpu       unknown\nwaiting   unknown\n");
    g_string_append_printf(text, "elapsed  %8.3f s\ncpu      %8.3f s\n", times->elapsed_s, times->cpu_s);
    append_clock(text, result->conditions);
    if (run->profile.launches > 0)
        append_profile(text, &run->profile);
    if (result->note)
        g_string_append_printf(text, "note      %s\n", result->note);
    fputs(text->str, stderr);
}

static char *text_or_null(const char *text)
{
    return *text ? g_strdup(text) : NULL;
}

static json_t *make_record(const struct run *run)
{
    const struct onlooker_result *result = &run->result;
    struct project project = {.name = (char *)"time", .url = (char *)""};
    g_autofree char *name = g_path_get_basename(run->words[0]);
    struct task *task = task_create(&project, name, name, NULL);
    task->outcome = run->status == 0 ? TASK_DONE : TASK_FAILED;
    task->error = run->status == 0 ? NULL : child_describe_status(run->status);
    task->fraction = run->status == 0 ? 1 : NAN;
    task->device_name = text_or_null(result->sum.card.name);
    task->backend = text_or_null(result->sum.card.api);
    task->sync = g_strdup(run->sync);
    task->times = result->times;
    task->extra = json_deep_copy(result->conditions);
    task->started = run->started;
    task->ended = run->started + run->elapsed_s;
    json_t *record = task_record(task);
    task_destroy(task);
    json_object_update_new(record, json_pack("{sf so sn sn}", "sharers", result->sum.sharers, "profile",
                                             profile_to_json(&run->profile), "project_url", "id"));
    if (result->note)
        json_object_set_new(record, isnan(result->times.gpu_s) ? "gpu_unknown" : "gpu_note",
                            json_string(result->note));
    return record;
}

static bool check_destination(const char *path, GError **error)
{
    g_autofree char *folder = g_path_get_dirname(path);
    if (!*path)
        return error_set(error, ERROR_USAGE, "--times: the name is empty");
    if (access(folder, W_OK | X_OK) != 0)
        return error_system(error, "--times: cannot write in %s", folder);
    return kind_may_replace(&record_kind, "--times", path, error);
}

static bool write_record(const struct run *run, const char *path, GError **error)
{
    json_auto_t *record = make_record(run);
    char *json = json_dumps(record, JSON_INDENT(2) | JSON_REAL_PRECISION(14));
    g_autofree char *text = g_strconcat(json, "\n", NULL);
    free(json);
    return check_destination(path, error) && file_write(path, text, strlen(text), 0666, error);
}

/* A shell tells a command that was killed from one that exited, as when it breaks off a loop. */
G_GNUC_NORETURN static void end_like(int status)
{
    if (!WIFSIGNALED(status))
        exit(WEXITSTATUS(status));
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    signal(WTERMSIG(status), SIG_DFL);
    raise(WTERMSIG(status));
    exit(EXIT_SIGNAL + WTERMSIG(status));
}

/* The configuration's weights and limits are for the daemon's tasks, so only flags count here. */
static double figure_of(const struct invocation *invocation, const char *flag, const char *setting,
                        double otherwise)
{
    return command_flag(invocation, flag) ? settings_real(invocation->settings, setting, NULL) : otherwise;
}

static bool time_program(const struct invocation *invocation, GError **error)
{
    const char *named = command_flag(invocation, "times");
    g_autofree char *path = named && *named ? file_follow_links(named) : g_strdup(named);
    if (path && !check_destination(path, error))
        return false;
    struct run run = {invocation->operands, settings_text(invocation->settings, "sync", NULL)};
    struct event_base *base = event_base_new();
    if (!base)
        return error_system(error, "cannot make an event loop");
    struct ledger_orders orders = {.sleep = g_str_equal(run.sync, "block"),
                                   .turns = command_flag(invocation, "turns") != NULL,
                                   .weight = figure_of(invocation, "weight", "weight", 1),
                                   .duty = figure_of(invocation, "duty-limit", "duty_limit", 100) / 100};
    struct ledger *ledger =
        ledger_create(orders.sleep, settings_bool(invocation->settings, "allow_cpu", NULL), error);
    if (ledger)
        ledger_order(ledger, &orders);
    int failure = ledger ? measure(&run, base, ledger) : 0;
    event_base_free(base);
    if (!ledger)
        return false;
    ledger_destroy(ledger);
    if (failure) {
        log_error("cannot run %s: %s", run.words[0], g_strerror(failure));
        exit(failure == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
    }
    print_times(&run);
    bool written = !path || write_record(&run, path, error);
    json_decref(run.result.conditions);
    if (run.status == 0)
        return written;
    if (!written)
        log_error("%s", (*error)->message);
    end_like(run.status);
}

const struct command time_command = {"time",
                                     "COMMAND [ARGUMENT]...",
                                     "Run any program, and show its GPU time",
                                     flags,
                                     .least = 1,
                                     .most = G_MAXINT,
                                     .runs_operands = true,
                                     .run = time_program};
