/* Which tasks each device has had since the daemon started. It is kept in memory, and is bounded. */
#pragma once

#include "client/core/api.h"
#include "client/core/task.h"

struct timeline;

struct timeline *timeline_create(void);
void timeline_destroy(struct timeline *timeline);

/* After any change to a task. */
void timeline_note(struct timeline *timeline, const struct task *task);

void timeline_route(struct api_request *request);
