/* The limits on a worker's time: to start, to plan, to make progress and to stop. */
#include "client/runners/worker/worker_parts.h"

#include "client/base/channel.h"
#include "client/base/timer.h"
#include "client/devices/device.h"
#include "client/scheduler/dispatch.h"
#include "common/clock.h"
#include "common/log.h"

/* A stall takes several looks, so that a daemon that was itself held up does not see one. */
#define STALL_LOOKS 4

void watchdog_note_headway(struct worker *worker)
{
    worker->stalled_looks = 0;
    worker->stall_s = worker_setting(worker, "stall_seconds");
    timer_set(worker->stall_look, worker->stall_s / STALL_LOOKS);
}

void watchdog_on_stall_look(void *data)
{
    struct worker *worker = data;
    bool running = false;
    for (unsigned i = 0; i < worker->tasks->len; i++)
        running |= ((const struct worker_entry *)worker->tasks->pdata[i])->begun;
    if (!running)
        return;
    if (++worker->stalled_looks < STALL_LOOKS) {
        timer_set(worker->stall_look, worker->stall_s / STALL_LOOKS);
        return;
    }
    g_autofree char *reason =
        g_strdup_printf("no task made progress for %g s (stall_seconds)", worker->stall_s);
    worker_faults_on_failure(worker, reason);
}

static void give_up_waiting(struct worker *worker, const char *what)
{
    g_autofree char *reason =
        g_strdup_printf("%s within %g s (startup_seconds)", what, worker_setting(worker, "startup_seconds"));
    worker_faults_give_up(worker, reason);
}

/* An FFT library's planning has been known never to return. */
void watchdog_on_plan_limit(void *data)
{
    struct worker *worker = data;
    if (worker->state == WORKER_READY && worker_tasks_are_planning(worker))
        give_up_waiting(worker, "no task was read and planned");
}

void watchdog_on_limit(void *data)
{
    struct worker *worker = data;
    if (worker->state == WORKER_STARTING) {
        give_up_waiting(worker, "the worker was not ready");
    } else if (worker->state == WORKER_QUITTING) {
        log_warning("%s: the worker did not stop in time, so it is killed", worker->device->name);
        channel_kill(worker->channel);
    }
    dispatch_wake(worker->services->dispatch);
}

void watchdog_on_stop_limit(void *data)
{
    struct worker *worker = data;
    double soonest = G_MAXDOUBLE;
    for (unsigned i = 0; i < worker->tasks->len; i++) {
        const struct worker_entry *entry = worker->tasks->pdata[i];
        if (entry->stop_by > 0 && entry->task->phase == TASK_STOPPING)
            soonest = MIN(soonest, entry->stop_by);
    }
    if (soonest > clock_now()) {
        if (soonest < G_MAXDOUBLE)
            timer_set(worker->stop_limit, soonest - clock_now());
    } else if (worker->state == WORKER_READY) {
        worker->state = WORKER_QUITTING;
        watchdog_on_limit(worker);
    }
}
