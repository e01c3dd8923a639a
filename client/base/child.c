#include "client/base/child.h"

#include <event2/event.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/base/log_relay.h"

struct child {
    pid_t pid;
    bool reaped;
    struct event *event;
    child_exit_fn *exited;
    void *data;
};

/* Runs between fork and exec. */
static void bind_to_parent(void *data)
{
    setpgid(0, 0);
    signal(SIGTTOU, SIG_IGN); /* a command's child logs to the terminal from outside the foreground group */
    signal(SIGPIPE, SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != GPOINTER_TO_INT(data))
        _exit(1);
}

static void on_sigchld(evutil_socket_t number G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *data)
{
    struct child *child = data;
    int status;
    if (child->reaped || waitpid(child->pid, &status, WNOHANG) != child->pid)
        return;
    child->reaped = true;
    child->exited(status, child->data);
}

struct child *child_spawn(struct event_base *base, char **argv, int descriptor, int as_descriptor, int errors,
                          child_exit_fn *exited, void *data, GError **error)
{
    struct child *child = g_new(struct child, 1);
    *child = (struct child){.reaped = true, .exited = exited, .data = data};
    child->event = evsignal_new(base, SIGCHLD, on_sigchld, child);
    evsignal_add(child->event, NULL);
    bool as_output = as_descriptor == STDOUT_FILENO;
    int log = log_relay_descriptor();
    if (!g_spawn_async_with_pipes_and_fds(
            NULL, (const char *const *)argv, NULL, G_SPAWN_DO_NOT_REAP_CHILD, bind_to_parent,
            GINT_TO_POINTER(getpid()), -1, as_output ? descriptor : log, errors >= 0 ? errors : log,
            &descriptor, &as_descriptor, as_output ? 0 : 1, &child->pid, NULL, NULL, NULL, error)) {
        child_destroy(child);
        return NULL;
    }
    child->reaped = false;
    return child;
}

void child_destroy(struct child *child)
{
    if (!child)
        return;
    child_kill(child);
    event_free(child->event);
    g_free(child);
}

void child_abandon(struct child *child)
{
    child->reaped = true;
    child_destroy(child);
}

pid_t child_pid(const struct child *child)
{
    return child->pid;
}

void child_kill(struct child *child)
{
    if (!child->reaped)
        kill(-child->pid, SIGKILL);
}

char *child_describe_status(int status)
{
    if (WIFSIGNALED(status))
        return g_strdup_printf("signal %d (%s)", WTERMSIG(status), g_strsignal(WTERMSIG(status)));
    return g_strdup_printf("exit status %d", WEXITSTATUS(status));
}
