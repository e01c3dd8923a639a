#include "workunits/engine/probe.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/last_words.h"

#define RELAYED_BYTES (1 << 16)

struct probe {
    struct probe_answer *shared;
    struct probe_answer answer; /* a copy, which a child that outlives its limit cannot change */
    pid_t child;
    int done;   /* the child writes a byte here when it has answered */
    int errors; /* a file in memory, for all that the child prints */
    double limit_s, deadline;
};

static void run_child(struct probe *probe, pid_t parent, int done,
                      bool (*ask)(const void *, struct probe_answer *, GError **), const void *question)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(1);
    /* Drivers print, and one that cannot be killed must not keep our reader waiting for the end. */
    dup2(probe->errors, STDOUT_FILENO);
    dup2(probe->errors, STDERR_FILENO);
    GError *error = NULL;
    if (!ask(question, probe->shared, &error))
        g_strlcpy(probe->shared->failure, error->message, sizeof probe->shared->failure);
    _exit(write(done, "", 1) != 1);
}

struct probe *probe_start(bool (*ask)(const void *question, struct probe_answer *answer, GError **error),
                          const void *question, double limit_s)
{
    struct probe *probe = g_new0(struct probe, 1);
    const char *override = g_getenv("PULSARD_PROBE_SECONDS");
    double seconds = override ? g_ascii_strtod(override, NULL) : 0;
    probe->limit_s = seconds > 0 ? fmin(seconds, 86400) : limit_s;
    probe->deadline = clock_now() + probe->limit_s;
    probe->shared =
        mmap(NULL, sizeof *probe->shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    int ends[2] = {-1, -1};
    pid_t parent = getpid();
    probe->errors = memfd_create("errors", MFD_CLOEXEC);
    probe->child =
        probe->shared != MAP_FAILED && probe->errors >= 0 && pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (probe->child == 0)
        run_child(probe, parent, ends[1], ask, question);
    if (probe->child < 0)
        g_snprintf(probe->answer.failure, sizeof probe->answer.failure, "cannot start a process: %s",
                   g_strerror(errno));
    if (ends[1] >= 0)
        close(ends[1]);
    probe->done = ends[0];
    return probe;
}

static bool ends_in_time(const struct probe *probe)
{
    struct pollfd done = {.fd = probe->done, .events = POLLIN};
    return TEMP_FAILURE_RETRY(poll(&done, 1, (int)ceil(1000 * fmax(0, probe->deadline - clock_now())))) > 0;
}

const struct probe_answer *probe_wait(struct probe *probe)
{
    struct probe_answer *answer = &probe->answer;
    if (probe->child < 0)
        return answer;
    if (!ends_in_time(probe)) {
        kill(probe->child, SIGKILL); /* and no wait, since it may be stuck in the kernel */
        g_snprintf(answer->failure, sizeof answer->failure, "the driver did not answer within %g s",
                   probe->limit_s);
        return answer;
    }
    char byte;
    bool answered = read(probe->done, &byte, 1) == 1;
    int status = 0;
    waitpid(probe->child, &status, 0);
    g_autofree char *said = last_words(probe->errors);
    if (answered)
        *answer = *probe->shared;
    else if (WIFSIGNALED(status))
        g_snprintf(answer->failure, sizeof answer->failure, "the driver crashed (%s)%s",
                   g_strsignal(WTERMSIG(status)), said);
    else
        g_snprintf(answer->failure, sizeof answer->failure, "the driver ended the process with code %d%s",
                   WEXITSTATUS(status), said);
    return answer;
}

void probe_free(struct probe *probe)
{
    if (probe->shared != MAP_FAILED)
        munmap(probe->shared, sizeof *probe->shared);
    if (probe->done >= 0)
        close(probe->done);
    if (probe->errors >= 0) {
        sendfile(STDERR_FILENO, probe->errors, &(off_t){0}, RELAYED_BYTES);
        close(probe->errors);
    }
    g_free(probe);
}
