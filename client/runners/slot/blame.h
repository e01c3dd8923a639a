/* Whether an application's failure is its task's fault or its card's. */
#pragma once

#include "client/core/task.h"

/* The functions that take a task need it to have its device still. */

/* Its application has failed. Has the card tested, where a test can tell something. */
void blame_open(const struct task *task);

/* That test is under way. */
bool blame_is_pending(const struct task *task);

/* The test has failed, or had to be put off. The task's earlier failure is then forgotten too. */
bool blame_falls_on_card(struct task *task, const char *reason);

/* For a failure on a sound card, without the library. Returns true if the task is to be started again, and
 * false if it has failed for good. */
bool blame_excuses(struct task *task, const char *reason);

/* Its application has succeeded on its device. */
void blame_clear(const struct task *task);

/* Why no application may start on this device until a self-test has ended, or NULL. */
const char *blame_objection(const struct device *device);
