/* What the daemon tells a keeper: see keeper.h. It is made from memory alone. */
#pragma once

#include "client/core/services.h"
#include "client/core/task.h"

/* For a BOINC task that has a version and a device. */
json_t *launch_spec_make(const struct services *services, const struct task *task);
