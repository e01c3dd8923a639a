/* The best candidates of the latest tasks. They are copied into the state when a task is done, since a
 * project's results are deleted once they are reported, and a user may move theirs. */
#pragma once

#include "client/core/api.h"
#include "client/core/task.h"

/* Reads the task's results on the pool. Those that are not a search's give no candidates. */
void candidates_collect(struct services *services, const struct task *task);

/* One task's candidates; and the latest records, each with its best. */
void candidates_route(struct api_request *request);
void candidates_route_recent(struct api_request *request);
