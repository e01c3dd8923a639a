#include "workunits/program/watchdog.h"

#include <glib.h>
#include <signal.h>
#include <unistd.h>

#include "common/log.h"

#define POLL_S 0.1

static struct {
    GThread *thread;
    GAsyncQueue *ends;
    const char *what;
    double seconds;
    int exit_code;
} watch;

/* Polls are counted, not timed, so that a process that was stopped or asleep sees no stall. */
static void *wait_for_end(G_GNUC_UNUSED void *data)
{
    for (unsigned polls = 0; polls * POLL_S < watch.seconds; polls++)
        if (g_async_queue_timeout_pop(watch.ends, (guint64)(POLL_S * G_USEC_PER_SEC)))
            return NULL;
    log_error("%s has not ended in %g s (--startup-seconds)", watch.what, watch.seconds);
    _exit(watch.exit_code);
}

void watchdog_begin(const char *what, double seconds, int exit_code)
{
    watch.ends = g_async_queue_new();
    watch.what = what;
    watch.seconds = seconds;
    watch.exit_code = exit_code;
    /* Signals are for the program's own threads. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    watch.thread = g_thread_new("watchdog", wait_for_end, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void watchdog_end(void)
{
    g_async_queue_push(watch.ends, &watch);
    g_thread_join(watch.thread);
    g_async_queue_unref(watch.ends);
}
