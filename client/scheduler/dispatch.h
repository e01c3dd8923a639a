/* Puts the scheduler's decisions into effect, through the runners. */
#pragma once

#include "client/core/queue.h"
#include "client/core/services.h"
#include "client/settings/settings.h"

#define DISPATCH_REST_S 1.0

struct dispatch;

/* A module, which sets services->dispatch. It is the first, since the others use it. */
void *dispatch_start(struct services *services, GError **error);
void dispatch_stop(void *module);

/* Schedules again soon. Changes of tasks and devices do so by themselves; call it after others, as of
 * settings. */
void dispatch_wake(struct dispatch *dispatch);

/* Ends a task in any phase as aborted, once its runner has let go of it. One that finishes first stays done.
 */
void dispatch_abort(struct dispatch *dispatch, struct task *task, const char *reason);

/* The tasks that runners have, on all devices. The array belongs to the dispatcher. */
const GPtrArray *dispatch_tasks(const struct dispatch *dispatch);

/* How many tasks may run at once on a device, unless their own shares say otherwise; 0 while it drains. */
int dispatch_places(const struct dispatch *dispatch, const struct device *device);

/* The most memory that a task may ask of the device. Less than all only while other programs hold much of it
 * and no task is there, since the end of a task makes room by itself. */
double dispatch_memory(const struct dispatch *dispatch, const struct device *device);

/* How many tasks the usable devices can hold, running and prepared: a source that keeps fewer lets a card
 * idle. */
unsigned dispatch_capacity(const struct dispatch *dispatch);

/* Whose settings apply to a task on a device. */
struct setting_scope dispatch_scope(const struct task *task, const struct device *device);

/* The name under which a task shares a device with others: its project and application. The caller frees it.
 */
char *dispatch_group(const struct task *task);

/* Has `tasks_per_gpu = auto` start afresh on a device, or on all if NULL. */
void dispatch_retune(struct services *services, const struct device *device);

/* Adds `orders`, `cores` and `tuning` to the status, and `mode`, `tasks_per_gpu`, `spare_reason`, `turns` and
 * `task_count` to each of its `devices`, which are those of devices_all(). It also works offline. */
void dispatch_describe(const struct services *services, json_t *status);

/* For stint.c: a task has done `fraction` more of its work since its times were `before`. */
void dispatch_note_progress(struct dispatch *dispatch, struct task *task, double fraction,
                            const struct times *before, bool checkpointed);

/* For stint.c: takes a task off its device; and keeps a device to as many tasks as it holds now, which is
 * returned, for some time. An empty device only rests for DISPATCH_REST_S. */
void dispatch_release(struct dispatch *dispatch, struct task *task);
int dispatch_limit_room(struct dispatch *dispatch, const struct device *device, double seconds);

/* For stint.c. It belongs to the dispatcher. */
struct shortage *dispatch_shortage(const struct dispatch *dispatch);

/* For the runners. They belong to the dispatcher. */
struct boards *dispatch_boards(const struct dispatch *dispatch);

/* Whether projects' applications are to have the device one at a time just now. */
bool dispatch_takes_turns(const struct dispatch *dispatch, const struct device *device);

/* Starts nothing more, checkpoints every task, and calls stopped(data) when no child is left. */
void dispatch_shut_down(struct dispatch *dispatch, void (*stopped)(void *data), void *data);
bool dispatch_is_shutting_down(const struct dispatch *dispatch);

/* The seconds that a shutdown may have to wait for projects' applications to save their work. */
double dispatch_stop_seconds(const struct dispatch *dispatch);
