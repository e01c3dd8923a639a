/* The commands' side of the spool (spool.h). */
#pragma once

#include <jansson.h>

#include "client/commands/command.h"

/* Whether the state is another user's, whose daemon cannot be expected to reach our files. */
bool spool_is_needed(const struct invocation *invocation);

/* As POST /api/submit, but streams the files into the spool first. Takes the reference to `body`. The reply
 * names the outputs as the caller will have them, and also has "batch". */
json_t *spool_submit(const struct invocation *invocation, json_t *body, GError **error);

/* Writes the results that are in: one batch's, for `submit --wait`, or else all, telling of each and of
 * every task that failed. What cannot be written is logged, stays in the spool, and makes it return false. */
bool spool_collect(const struct invocation *invocation, const char *batch, GError **error);
