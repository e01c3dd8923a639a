/* What the daemon remembers of its work for those who look on: totals, timelines and candidates. */
#pragma once

#include "client/core/queue.h"
#include "client/core/services.h"

struct monitor {
    struct services *services;
    struct totals *totals;
    struct timeline *timeline;
};

/* The module; it sets services->monitor. */
void *monitor_start(struct services *services, GError **error);
void monitor_stop(void *module);

/* It observes the queue by itself. This is for tasks that are in none: call it as the queue would. */
void monitor_note(struct task *task, enum task_event event, void *monitor);
