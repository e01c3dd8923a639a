/* Puts the scheduler's decisions into effect, and keeps the accounts of tasks while runners have them. */
#pragma once

#include "client/core/queue.h"
#include "client/core/services.h"

struct dispatch;

struct dispatch *dispatch_create(struct services *services);
void dispatch_destroy(struct dispatch *dispatch);

/* Schedules again soon. Changes of tasks and devices do so by themselves; call it after others, as of settings. */
void dispatch_wake(struct dispatch *dispatch);

/* Ends a task in any phase as aborted, once its runner has let go of it. One that finishes first stays done. */
void dispatch_abort(struct dispatch *dispatch, struct task *task, const char *reason);

/* The tasks that runners have, on all devices. The array belongs to the dispatcher. */
const GPtrArray *dispatch_tasks(const struct dispatch *dispatch);

/* How many tasks the usable devices can hold, running and prepared: a source that keeps fewer lets a card idle. */
unsigned dispatch_capacity(const struct dispatch *dispatch);

/* Starts nothing more, checkpoints every task, and calls stopped(data) when no child is left. */
void dispatch_shut_down(struct dispatch *dispatch, void (*stopped)(void *data), void *data);
