/* From the settings, and from what its source demands, to the rules by which a task is scheduled. */
#pragma once

#include "client/core/services.h"
#include "client/scheduler/scheduler.h"

struct tuning;

struct schedule_terms terms_on_card(const struct services *services, const struct tuning *tuning,
                                    const struct task *task, const struct device *device);

/* The most tasks like it on the whole host. */
struct schedule_quota terms_on_host(const struct services *services, const struct task *task);

/* The most tasks like it that any rule lets a device run; G_MAXINT if there is none. */
int terms_most(const struct services *services, const struct task *task, const struct device *device);

/* Whether the count of such tasks on the device is to be found by trial. */
bool terms_are_auto(const struct services *services, const struct task *task, const struct device *device);
