/* The library of preload/ in one start of a project's application: the orders that it gets, and the times and
 * the profile that come of it. */
#pragma once

#include "client/runners/slot/fallback.h"
#include "client/sensors/meter.h"

struct library;

/* For a task that has a version and a device. It adds to the launch spec if the task is to have the library.
 */
struct library *library_offer(struct services *services, const struct fallback *fallback, struct task *task,
                              json_t *spec);
void library_destroy(struct library *library);

/* The application runs without it after all. */
void library_withdraw(struct library *library, const char *why);
bool library_is_offered(const struct library *library);

/* Whether it is at work in the task, or still expected to be. */
bool library_keeps_windows(const struct library *library);

/* Passes the settings on. Returns whether the library keeps the task to its card's duty_limit. */
bool library_steer(struct library *library);

/* `times` come as the driver has them, and leave as the best that is known. It also brings the task's record
 * and its use of the processor up to date. `done` says that the task has succeeded. */
void library_account(struct library *library, const struct meter_reading *reading, bool done,
                     struct times *times);

/* The task was running when its daemon was killed. */
void library_note_kill(struct task *task);
