/* A system-call filter for what Landlock does not cover: files' modes, owners and times, and the limits and
 * priorities of processes. It stops such calls for the tracer, and those of scratch.h too. */
#pragma once

#include <stdbool.h>

#include "client/keeper/caller.h"

bool filter_is_possible(void);

/* Filters the calling thread and all that it starts. Sets errno if it fails. */
bool filter_enter(void);

/* For the tracer: whether the call would change a process that is not of that keeper's task. */
bool filter_refuses(const struct caller *caller, pid_t keeper);
