/* What projects' applications wrote to stderr in the latest tasks. It is copied into the state when a task
 * ends, since its slot is then deleted. */
#pragma once

#include "client/core/api.h"
#include "client/core/task.h"

void stderr_keep(struct services *services, const struct task *task);
void stderr_route(struct api_request *request);
