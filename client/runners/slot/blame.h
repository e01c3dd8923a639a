/* Whether an application's failure is its task's fault or its card's. */
#pragma once

#include "client/core/task.h"

/* Call it while the task still has its device. Returns true if the task is to be started again, and false if
 * it has failed for good. `slept` says that the machine slept while the application ran. */
bool blame_excuses(struct task *task, bool slept, const char *reason);

/* Its application has succeeded on its device. */
void blame_clear(const struct task *task);

/* Why no application may start for this task on this device until a self-test has ended, or NULL. */
const char *blame_objection(const struct task *task, const struct device *device);
