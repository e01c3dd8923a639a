#include "client/keeper/tracer.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/keeper/attributes.h"
#include "client/keeper/filter.h"
#include "client/keeper/moves.h"
#include "client/keeper/scratch.h"
#include "common/error.h"

#define OPTIONS                                                                                              \
    (long)(PTRACE_O_TRACESECCOMP | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |          \
           PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL)

enum { END_OF_CALL = SIGTRAP | 0x80, OWN_SOCKET = 3 };

/* A call that is under way with other arguments. Programs count on finding their own in the registers. */
struct detour {
    struct caller asked, made;
};

struct watch {
    pid_t keeper;
    bool makes_moves;
    struct territory territory;
    struct scratch *scratch;
    GHashTable *detours; /* by thread */
};

static bool trace_a_child(void)
{
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        pause();
        _exit(0);
    }
    if (child < 0)
        return true; /* the task will not start either */
    bool traced = ptrace(PTRACE_SEIZE, child, NULL, OPTIONS) == 0;
    kill(child, SIGKILL);
    for (int status; TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) > 0 && WIFSTOPPED(status);)
        continue;
    return traced;
}

/* Security modules and debuggers forbid tracing in several ways, so it is tried, and with no more rights than
 * a tracer has: Yama's scope 2 would let root's capabilities pass. */
static bool can_trace(void)
{
    int status = 0;
    pid_t trial = fork();
    if (trial == 0)
        _exit(!contain_drop_privileges(NULL) || !trace_a_child());
    if (trial > 0)
        TEMP_FAILURE_RETRY(waitpid(trial, &status, 0));
    return status == 0;
}

const char *tracer_obstacle(void)
{
    if (!CALLER_SUPPORTED)
        return "pulsard cannot trace programs on this kind of processor";
    if (!filter_is_possible())
        return "seccomp is missing or filtered out";
    return can_trace() ? NULL : "ptrace is forbidden here, perhaps by kernel.yama.ptrace_scope";
}

const char *tracer_loss(void)
{
    return scratch_may_be_shared()
               ? "projects' applications can change the modes of files, and share /tmp and /dev/shm"
               : "projects' applications can change the modes of files, and have no /tmp or /dev/shm unless "
                 "app_write_paths grants them";
}

/* Returns how the thread goes on. A path lies in memory that the caller can change after a check, so a call
 * that needs one is made here. */
static enum __ptrace_request handle_call(const struct watch *watch, pid_t thread)
{
    struct detour detour;
    if (!caller_load(&detour.asked, thread)) {
        /* No call may go unchecked. But a thread also goes when another execs, and its process must live. */
        if (errno != ESRCH)
            kill(thread, SIGKILL);
        return PTRACE_CONT;
    }
    detour.made = detour.asked;
    scratch_redirect(watch->scratch, &detour.made);
    int failure = EPERM;
    if (filter_refuses(&detour.made, watch->keeper) ||
        attributes_change(&watch->territory, &detour.made, &failure) ||
        (watch->makes_moves && moves_make(&watch->territory, &detour.made, &failure))) {
        caller_answer(&detour.made, failure);
        return PTRACE_CONT;
    }
    if (!detour.made.pushed)
        return PTRACE_CONT;
    caller_change_arguments(&detour.asked, &detour.made, false);
    g_hash_table_insert(watch->detours, GINT_TO_POINTER(thread), g_memdup2(&detour, sizeof detour));
    return PTRACE_SYSCALL;
}

static void handle_stop(const struct watch *watch, pid_t thread, int event, int signal)
{
    const struct detour *detour = g_hash_table_lookup(watch->detours, GINT_TO_POINTER(thread));
    if (detour && signal == END_OF_CALL)
        caller_change_arguments(&detour->made, &detour->asked, true);
    g_hash_table_remove(watch->detours, GINT_TO_POINTER(thread));
    enum __ptrace_request next = PTRACE_CONT;
    bool delivers = !event && signal != END_OF_CALL;
    if (delivers)
        caller_resume_wait(thread);
    else if (event == PTRACE_EVENT_SECCOMP)
        next = handle_call(watch, thread);
    else if (event == PTRACE_EVENT_STOP && signal != SIGTRAP)
        next = PTRACE_LISTEN; /* it stays stopped until SIGCONT */
    ptrace(next, thread, NULL, delivers ? (long)signal : 0L);
}

/* waitpid always names the youngest thread that waits, so a few busy ones would starve the others if they
 * were let go one by one. Only a thread's latest status counts: an exec hands its number to another. */
static bool gather(GHashTable *news)
{
    int status, flags = __WALL;
    for (pid_t thread; (thread = (pid_t)TEMP_FAILURE_RETRY(waitpid(-1, &status, flags))) > 0;
         flags |= WNOHANG)
        g_hash_table_insert(news, GINT_TO_POINTER(thread), GINT_TO_POINTER(status));
    return g_hash_table_size(news) > 0;
}

static void handle_news(void *thread, void *news, void *data)
{
    const struct watch *watch = data;
    int status = GPOINTER_TO_INT(news);
    if (WIFSTOPPED(status))
        handle_stop(watch, GPOINTER_TO_INT(thread), status >> 16, WSTOPSIG(status));
    else
        g_hash_table_remove(watch->detours, thread);
}

static void trace(const struct containment *containment, pid_t keeper)
{
    pid_t application;
    if (recv(OWN_SOCKET, &application, sizeof application, 0) != sizeof application)
        return;
    struct watch watch = {keeper, contain_forbids_moves(), .scratch = scratch_create(containment),
                          .detours = g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    territory_init(&watch.territory, containment);
    int status = ptrace(PTRACE_SEIZE, application, NULL, OPTIONS) == 0 ? 0 : errno;
    send(OWN_SOCKET, &status, sizeof status, MSG_NOSIGNAL);
    for (GHashTable *news = g_hash_table_new(NULL, NULL); gather(news); g_hash_table_remove_all(news))
        g_hash_table_foreach(news, handle_news, &watch);
}

bool tracer_start(struct tracer *tracer, const struct containment *containment, GError **error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return error_system(error, "cannot make a pair of sockets");
    pid_t keeper = getpid(), pid = fork();
    if (pid < 0)
        return error_system(error, "cannot start its tracer");
    if (pid == 0) {
        prctl(PR_SET_NAME, "pulsard-tracer");
        setpgid(0, 0); /* a wrapper may signal its whole group */
        dup2(ends[1], OWN_SOCKET);
        closefrom(OWN_SOCKET + 1); /* the daemon and the next keeper wait for the keeper's to close */
        if (contain_drop_privileges(NULL) && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == keeper)
            trace(containment, keeper);
        _exit(0);
    }
    close(ends[1]);
    *tracer = (struct tracer){pid, ends[0]};
    return true;
}

bool tracer_enter(const struct tracer *tracer, GError **error)
{
    pid_t self = getpid();
    int failure = ESRCH;
    prctl(PR_SET_PTRACER, tracer->pid); /* Yama would allow only an ancestor */
    if (send(tracer->socket, &self, sizeof self, MSG_NOSIGNAL) == sizeof self)
        recv(tracer->socket, &failure, sizeof failure, 0);
    errno = failure;
    return (!failure && filter_enter()) || error_system(error, "cannot filter its system calls");
}
