#include "client/keeper/keeper.h"

#include <elf.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/base/values.h"
#include "client/boinc/content.h"
#include "client/keeper/app_exit.h"
#include "client/keeper/launch.h"
#include "client/keeper/mailbox.h"
#include "client/keeper/post.h"
#include "client/keeper/signed.h"
#include "client/keeper/tree.h"
#include "common/clock.h"
#include "common/error.h"
#include "common/json_lines.h"

/* Twice the library's rate: it sends its last status only once, and only if the channel is empty. */
#define TICK_S 0.05
#define REPORT_S 1.0
#define SPEC_TIMEOUT_S 60
/* An application that is ended for good has nothing to save. */
#define ABORT_TIMEOUT_S 5.0
#define FINISH_TIMEOUT_S 30.0
/* Of a core. BOINC's library uses far less while its application waits. */
#define BUSY_SHARE 0.02
#define WALK_SHARE 0.01 /* of the time may go to measuring the slot */
#define DISK_GRACE_S 300.0
#define LOG_BYTES (60 << 10)
#define LAST_WORDS_BYTES 4096
#define RENEWAL_LIMIT 3
#define MAY_BE_SHORT "an output is as it was when it was cut off, and may be short"

/* A stretch of time in which the application has shown no progress. */
struct quiet {
    double seconds;                 /* of running */
    double cpu_s, gpu_s, gpu_as_of; /* at its start */
    bool marked;                    /* those three are set */
    bool told; /* the daemon has heard of this or an earlier stretch since the last progress */
};

struct keeper {
    struct json_lines *lines;
    int child_signals;
    json_t *spec;
    struct folder_memo memo;
    struct mailbox *mailbox;
    struct post *post;
    bool doubted;     /* see the memo's, which stays set while the application runs, in case we are cut off */
    double synced_at; /* see folder_sync() */

    pid_t pid;
    bool exited;
    int status;
    struct timespec started_at;
    double log_start; /* the log's size before this start */

    double fraction, best_fraction;
    struct tree_usage usage;
    bool checkpointed; /* since the last report */
    bool finishing;
    double disk_due;     /* when it will have been over its limit for too long */
    uint64_t files_mark; /* see folder_measure() */
    double gpu_s;        /* the daemon's figure, or NAN */
    double gpu_as_of;    /* when that was measured */
    struct quiet quiet;
    double duty;
    bool suspended;
    double ticked_at, next_report, next_walk;

    struct app_exit cause; /* why it is being stopped */
    const char *command;   /* still to be delivered */
    double kill_at;
    bool killed;
};

static void tell(const struct keeper *keeper, const char *event, json_t *members)
{
    json_t *message =
        json_pack("{ss sf sf}", "event", event, "fraction", keeper->fraction, "cpu_s", keeper->usage.cpu_s);
    json_object_update_new(message, members);
    json_lines_send(keeper->lines, message);
}

static void tell_of_post(const char *event, json_t *members, void *data)
{
    tell(data, event, members);
}

static void stop(struct keeper *keeper, struct app_exit cause, bool for_good)
{
    if (!keeper->cause.kind) {
        keeper->cause = cause;
        keeper->command = for_good ? "<abort/>" : "<quit/>";
    }
    double timeout_s = for_good ? ABORT_TIMEOUT_S : values_get_real(keeper->spec, "quit_s");
    /* It is about to exit with a whole result. */
    if (!keeper->finishing)
        keeper->kill_at = fmin(keeper->kill_at, clock_now() + timeout_s);
}

static void note_gpu_time(struct keeper *keeper, const json_t *message)
{
    keeper->gpu_s = values_get_reading(message, "gpu_s");
    keeper->gpu_as_of = values_get_real(message, "as_of");
}

static void listen_to_daemon(struct keeper *keeper, double timeout_s)
{
    static const struct app_exit asked = {APP_EXIT_STOPPED};
    for (json_t *message;
         (message = json_lines_receive(keeper->lines, keeper->child_signals, timeout_s, NULL));) {
        const char *how = values_get_text(message, "stop", NULL);
        if (how)
            stop(keeper, asked, g_str_equal(how, "abort"));
        else if (json_object_get(message, "post"))
            post_hear(keeper->post, json_object_get(message, "post"));
        else if (json_object_get(message, "gpu_s"))
            note_gpu_time(keeper, message);
        else
            keeper->duty = values_get_real(message, "duty");
        json_decref(message);
        timeout_s = 0;
    }
    if (json_lines_ended(keeper->lines))
        stop(keeper, asked, false);
}

static void reap(struct keeper *keeper)
{
    struct signalfd_siginfo signal;
    while (read(keeper->child_signals, &signal, sizeof signal) > 0)
        continue;
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0;) {
        if (pid == keeper->pid) {
            keeper->exited = true;
            keeper->status = status;
        }
    }
}

static void note_disk_fault(struct keeper *keeper, const GError *error)
{
    if (error_kind(error) != ERROR_STORAGE || keeper->cause.kind == APP_EXIT_FAILED)
        return;
    stop(keeper, app_exit_of_error(error), false);
    keeper->cause = app_exit_of_error(error); /* also in place of a mere stop */
}

/* A power cut may have left the file short, and no upload can be taken back. Its next start is from the
 * beginning. */
static bool offers_doubted_output(const struct keeper *keeper)
{
    return keeper->doubted && post_has_upload_before(keeper->post, keeper->started_at);
}

static void tend_post(struct keeper *keeper)
{
    g_autoptr(GError) error = NULL;
    if (offers_doubted_output(keeper))
        stop(keeper, app_exit_make(APP_EXIT_AGAIN, 0, MAY_BE_SHORT), false);
    else if (!post_tend(keeper->post, keeper->mailbox, &error))
        note_disk_fault(keeper, error);
}

static void note_progress(struct keeper *keeper)
{
    keeper->quiet = (struct quiet){0};
}

static void note_checkpoint(struct keeper *keeper, double cpu_s)
{
    struct folder_memo *memo = &keeper->memo;
    note_progress(keeper);
    if (keeper->best_fraction == 0 || keeper->fraction > memo->checkpoint_fraction) {
        memo->restarts = memo->stalls = 0;
        keeper->doubted = false;
    }
    memo->checkpoint_cpu_s = cpu_s;
    memo->checkpoint_fraction = keeper->fraction;
    keeper->checkpointed = true;
    g_autoptr(GError) error = NULL;
    if (!folder_sync(keeper->spec, &keeper->synced_at, &error) || !folder_write_memo(memo, &error))
        note_disk_fault(keeper, error);
}

static void read_status(struct keeper *keeper)
{
    struct mailbox_status status;
    if (!mailbox_read_status(keeper->mailbox, &status))
        return;
    /* The library says 0 until the application has read its checkpoint. */
    if (status.fraction > 0) {
        double fraction = fmin(status.fraction, 1);
        if (fraction != keeper->fraction)
            note_progress(keeper);
        keeper->fraction = fraction;
        keeper->best_fraction = fmax(keeper->best_fraction, fraction);
    }
    /* It echoes the time that we gave it, in seven digits. */
    double known_s = keeper->memo.checkpoint_cpu_s;
    if (fabs(status.checkpoint_cpu_s - known_s) > 1e-6 * fmax(known_s, 1))
        note_checkpoint(keeper, status.checkpoint_cpu_s);
}

/* boinc_finish sleeps for two seconds before it leaves its file. Neither sign of it is enough alone: some
 * applications say 100 % early, and a wrapper's children write to the same log. */
static void look_for_finish(struct keeper *keeper)
{
    if (keeper->finishing || keeper->fraction < 1)
        return;
    g_autofree char *words = folder_read_end(FOLDER_LOG, keeper->log_start, LAST_WORDS_BYTES);
    keeper->finishing = words && strstr(words, "called boinc_finish");
    if (!keeper->finishing)
        return;
    keeper->kill_at = clock_now() + FINISH_TIMEOUT_S;
    /* After a failure the next task must wait, since the card may be to blame. Old libraries give no status.
     */
    if (!strstr(words, "called boinc_finish(") || strstr(words, "called boinc_finish(0)"))
        tell(keeper, "finishing", json_object());
}

/* The clock is the same for all keepers, so the applications on a card rest together. */
static void send_commands(struct keeper *keeper, double now)
{
    double period_s = values_get_real(keeper->spec, "duty_period_s");
    bool rest = fmod(now, period_s) >= keeper->duty * period_s;
    if (keeper->command && mailbox_command(keeper->mailbox, keeper->command))
        keeper->command = NULL;
    else if (!keeper->cause.kind && rest != keeper->suspended &&
             mailbox_command(keeper->mailbox, rest ? "<suspend/>" : "<resume/>"))
        keeper->suspended = rest;
}

static void enforce(struct keeper *keeper, const char *what, int code, double bytes, double limit)
{
    if (limit > 0 && bytes > limit)
        stop(keeper,
             app_exit_make(APP_EXIT_FAILED, code, "it used %.1f MB of %s, and the limit is %.1f MB",
                           bytes / 1e6, what, limit / 1e6),
             true);
}

/* A step may report nothing for hours, so only one that also computes nothing is taken for hung. */
static void check_for_hang(struct keeper *keeper)
{
    if (!keeper->quiet.marked) {
        keeper->quiet.marked = true;
        keeper->quiet.cpu_s = keeper->usage.cpu_s;
        keeper->quiet.gpu_s = isnan(keeper->gpu_s) ? 0 : keeper->gpu_s;
        keeper->quiet.gpu_as_of = keeper->gpu_as_of;
        return;
    }
    /* It may be waiting for something, so each restart in vain doubles the time. */
    double stall_s = ldexp(values_get_real(keeper->spec, "stall_s"), keeper->memo.stalls);
    if (stall_s <= 0 || keeper->quiet.seconds <= stall_s)
        return;
    bool still = keeper->usage.cpu_s - keeper->quiet.cpu_s < BUSY_SHARE * keeper->quiet.seconds &&
                 keeper->gpu_as_of > keeper->quiet.gpu_as_of &&
                 keeper->gpu_s <= keeper->quiet.gpu_s; /* false if it is unknown */
    if (still)
        stop(keeper, app_exit_make(APP_EXIT_STALLED, 0, "it made no progress for %.0f s", stall_s), false);
    else if (!keeper->quiet.told)
        tell(keeper, "quiet", json_pack("{sf}", "seconds", stall_s));
    keeper->quiet = (struct quiet){.told = true}; /* it may yet come to a halt */
}

/* The stock client looks only every five minutes, so applications get away with unpacking an archive. One
 * that has taken more than it leaves of the disk is not waited for. */
static void check_disk(struct keeper *keeper, const struct folder_usage *files, double now)
{
    double limit = values_get_real(keeper->spec, "disk_bytes"), total, available;
    content_disk_space(".", &total, &available);
    bool over = files->bytes - files->temporary_bytes > limit;
    keeper->disk_due = over ? fmin(keeper->disk_due, now + DISK_GRACE_S) : INFINITY;
    if (now >= keeper->disk_due || files->bytes - limit > available)
        enforce(keeper, "disk", APP_EXIT_DISK_LIMIT, files->bytes, limit);
}

static void check_limits(struct keeper *keeper, double now)
{
    enforce(keeper, "memory", APP_EXIT_MEMORY_LIMIT, keeper->usage.resident_bytes,
            values_get_real(keeper->spec, "memory_bytes"));
    if (now < keeper->next_walk)
        return;
    double began = clock_thread_cpu();
    struct folder_usage files = folder_measure(keeper->spec);
    keeper->next_walk = now + (clock_thread_cpu() - began) / WALK_SHARE;
    check_disk(keeper, &files, now);
    if (files.mark != keeper->files_mark)
        note_progress(keeper);
    keeper->files_mark = files.mark;
    check_for_hang(keeper);
}

static void report(struct keeper *keeper, double now)
{
    keeper->next_report = now + REPORT_S;
    keeper->usage = tree_measure();
    mailbox_heartbeat(keeper->mailbox, keeper->usage.resident_bytes,
                      values_get_real(keeper->spec, "memory_bytes"));
    tell(keeper, "progress",
         json_pack("{sb sf}", "checkpointed", keeper->checkpointed, "resident_bytes",
                   keeper->usage.resident_bytes));
    keeper->checkpointed = false;
    if (!keeper->finishing)
        check_limits(keeper, now);
    keeper->gpu_s = NAN; /* the daemon answers each report, unless it is held up */
}

static void watch(struct keeper *keeper)
{
    keeper->ticked_at = clock_now();
    keeper->next_report = keeper->ticked_at + REPORT_S;
    while (!keeper->exited) {
        listen_to_daemon(keeper, TICK_S);
        reap(keeper);
        double now = clock_now();
        /* What held us up, such as a stalled disk, has held it up too. */
        bool excused = keeper->suspended || post_is_awaited(keeper->post);
        keeper->quiet.seconds += excused ? 0 : fmin(now - keeper->ticked_at, REPORT_S);
        keeper->ticked_at = now;
        tend_post(keeper);
        read_status(keeper);
        look_for_finish(keeper);
        send_commands(keeper, now);
        if (now >= keeper->next_report)
            report(keeper, now);
        if (now >= keeper->kill_at && !keeper->exited)
            keeper->killed = kill(keeper->pid, SIGKILL) == 0;
    }
    tree_kill();
    keeper->usage = tree_measure();
}

static struct app_exit collect(const struct keeper *keeper)
{
    g_autoptr(GError) error = NULL;
    return folder_collect(keeper->spec, &error) ? (struct app_exit){APP_EXIT_DONE} : app_exit_of_error(error);
}

/* Its checkpoint may say that all is done, though a full disk or a power cut has left an output short. */
static bool rests_on_doubted_outputs(const struct keeper *keeper)
{
    return keeper->doubted && folder_has_output_before(keeper->spec, keeper->started_at);
}

static struct app_exit conclude(struct keeper *keeper)
{
    struct folder_memo *memo = &keeper->memo;
    g_autoptr(GError) error = NULL;
    if (!folder_has_room(&error) || !folder_sync(keeper->spec, &keeper->synced_at, &error))
        note_disk_fault(keeper, error);
    g_autoptr(GError) fault = NULL;
    if (!error && !offers_doubted_output(keeper) && !post_finish(keeper->post, &fault))
        note_disk_fault(keeper, fault);
    struct app_exit app_exit = app_exit_judge(keeper->status, &keeper->cause, memo);
    if (app_exit.kind == APP_EXIT_DONE && error)
        app_exit = app_exit_of_error(error);
    if (app_exit.kind == APP_EXIT_DONE && rests_on_doubted_outputs(keeper)) {
        app_exit = app_exit_make(APP_EXIT_AGAIN, 0, MAY_BE_SHORT);
        *memo = (struct folder_memo){.staged = true, .spoilt = true, .renewals = memo->renewals};
    }
    memo->finished = app_exit.kind == APP_EXIT_DONE;
    memo->doubted = keeper->doubted || app_exit.kind == APP_EXIT_NO_STORAGE ||
                    (WIFSIGNALED(keeper->status) && app_exit.kind != APP_EXIT_FAILED);
    folder_write_memo(memo, NULL); /* without it the next start goes on as after a kill */
    if (!memo->finished && app_exit.kind != APP_EXIT_FAILED)
        keeper->fraction = memo->checkpoint_fraction;
    return memo->finished ? collect(keeper) : app_exit;
}

static bool fill_slot(struct keeper *keeper, GError **error)
{
    struct folder_memo *memo = &keeper->memo;
    bool unsafe = memo->doubted && post_has_upload_before(keeper->post, (struct timespec){G_MAXLONG});
    bool renew = unsafe || memo->spoilt || json_is_true(json_object_get(keeper->spec, "renew"));
    if (renew && !folder_renew(keeper->spec, memo, error))
        return false;
    keeper->fraction = keeper->best_fraction = memo->checkpoint_fraction;
    keeper->doubted = memo->doubted;
    memo->doubted = true;
    if (!folder_stage(keeper->spec, memo, error) || !folder_has_room(error))
        return false;
    keeper->mailbox = mailbox_create(error);
    return keeper->mailbox != NULL;
}

/* The loader of a 32-bit program would complain of the library, in the log that goes to the project. */
static bool take_library(json_t *spec)
{
    json_t *environment = json_object_get(spec, "library_environment");
    const char *program = json_string_value(json_array_get(json_object_get(spec, "argv"), 0));
    int file = environment && program ? open(program, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    char head[EI_NIDENT] = "";
    bool narrow = file >= 0 && read(file, head, sizeof head) > EI_CLASS &&
                  memcmp(head, ELFMAG, SELFMAG) == 0 && head[EI_CLASS] == ELFCLASS32;
    if (file >= 0)
        close(file);
    return environment && !narrow && json_object_set(spec, "environment", environment) == 0;
}

static struct app_exit keep(struct keeper *keeper)
{
    g_autoptr(GError) error = NULL;
    struct launch launch;
    if (!launch_enter(&launch, keeper->spec, &error) || !folder_read_memo(&keeper->memo, &error))
        return app_exit_of_error(error);
    keeper->fraction = keeper->memo.checkpoint_fraction;
    g_autoptr(GError) fault = NULL;
    if (!post_resume(keeper->post, &fault) && error_kind(fault) == ERROR_STORAGE)
        return app_exit_of_error(fault);
    if (keeper->memo.finished)
        return collect(keeper);
    g_autofree char *checked = signed_check(keeper->spec, &error);
    if (!checked)
        return app_exit_make(APP_EXIT_BAD_FILE, 0, "%s", error->message);
    if (!fill_slot(keeper, &error))
        return app_exit_of_error(error);
    listen_to_daemon(keeper, 0);
    if (keeper->cause.kind)
        return keeper->cause;
    keeper->log_start = folder_file_bytes(FOLDER_LOG);
    clock_gettime(CLOCK_REALTIME_COARSE, &keeper->started_at);
    bool library = take_library(keeper->spec);
    keeper->pid = launch_application(&launch, &error);
    if (keeper->pid < 0)
        return app_exit_of_error(error);
    tell(keeper, "started",
         json_pack("{si ss sb ss* ss*}", "pid", keeper->pid, "checked", checked, "library", library,
                   "obstacle", launch.obstacle, "loss", launch.loss));
    watch(keeper);
    return conclude(keeper);
}

/* Only the closing of the socket tells a keeper to go: a wrapper may signal its whole process group. */
static int take_over_signals(void)
{
    static const int BLOCKED[] = {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < G_N_ELEMENTS(BLOCKED); i++)
        sigaddset(&signals, BLOCKED[i]);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    prctl(PR_SET_PDEATHSIG, 0);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    return signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
}

int keeper_main(void)
{
    prctl(PR_SET_NAME, "pulsard-keeper");
    struct keeper keeper = {.child_signals = take_over_signals(),
                            .gpu_s = NAN,
                            .duty = 1,
                            .disk_due = INFINITY,
                            .kill_at = INFINITY};
    keeper.lines = json_lines_open(JSON_LINES_ALL_DIGITS, SIZE_MAX);
    keeper.spec = keeper.lines ? json_lines_receive(keeper.lines, -1, SPEC_TIMEOUT_S, NULL) : NULL;
    if (!keeper.spec) {
        g_clear_pointer(&keeper.lines, json_lines_free);
        return 1;
    }
    keeper.post = post_create(keeper.spec, tell_of_post, &keeper);
    struct app_exit app_exit = keep(&keeper);
    g_autofree char *log = keeper.memo.staged ? folder_read_end(FOLDER_LOG, 0, LOG_BYTES) : NULL;
    tell(&keeper, "ended",
         json_pack("{si si sf so so sb sb sb sf}", "kind", app_exit.kind, "code", app_exit.code, "delay_s",
                   app_exit.delay_s, "reason", values_text(app_exit.reason), "log", values_text(log),
                   "renewable", keeper.doubted && keeper.memo.renewals < RENEWAL_LIMIT, "killed",
                   keeper.killed, "stalled", keeper.cause.kind == APP_EXIT_STALLED, "saved_fraction",
                   keeper.memo.checkpoint_fraction));
    g_clear_pointer(&keeper.mailbox, mailbox_destroy);
    post_destroy(keeper.post);
    json_decref(keeper.spec);
    json_lines_free(keeper.lines);
    return 0;
}
