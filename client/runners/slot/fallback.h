/* Which tasks run without the library of preload/, because they or their version have failed with it. */
#pragma once

#include "client/core/services.h"
#include "client/core/task.h"

struct fallback;

struct fallback *fallback_create(struct services *services);
void fallback_destroy(struct fallback *fallback);

/* Why the task is to start without the library, as a phrase that lives for ever; or NULL. */
const char *fallback_objection(const struct fallback *fallback, const struct task *task);

/* A start of its application has failed or hung. Returns true if it had the library, and is now to be tried
 * without. */
bool fallback_note_failure(struct task *task, bool had_library, const char *reason);

void fallback_note_success(struct fallback *fallback, const struct task *task);
