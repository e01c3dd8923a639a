#include "client/monitor/monitor.h"

#include "client/monitor/candidates.h"
#include "client/monitor/stderr.h"
#include "client/monitor/timeline.h"
#include "client/monitor/totals.h"

void monitor_note(struct task *task, enum task_event event, void *monitor)
{
    struct monitor *self = monitor;
    totals_note(self->totals, task, event);
    timeline_note(self->timeline, task);
    if (event == TASK_EVENT_ENDING)
        stderr_keep(self->services, task);
    if (event == TASK_EVENT_ENDING && task->outcome == TASK_DONE)
        candidates_collect(self->services, task);
}

void *monitor_start(struct services *services, GError **error)
{
    struct totals *totals = totals_load(services->store, error);
    if (!totals)
        return NULL;
    struct monitor *monitor = g_new(struct monitor, 1);
    *monitor = (struct monitor){services, totals, timeline_create()};
    queue_observe(services->queue, monitor_note, monitor);
    return services->monitor = monitor;
}

void monitor_stop(void *module)
{
    struct monitor *monitor = module;
    queue_unobserve(monitor->services->queue, monitor_note, monitor);
    monitor->services->monitor = NULL;
    totals_destroy(monitor->totals);
    timeline_destroy(monitor->timeline);
    g_free(monitor);
}
