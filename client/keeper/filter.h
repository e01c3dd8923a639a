/* A system-call filter for what Landlock does not cover: files' modes, owners and times, and the limits and
 * priorities of processes. Such calls wait for the keeper, which allows those that stay within the task.
 * It also brings the keeper the calls of scratch.h. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Why this system cannot filter, or NULL if it can. */
const char *filter_obstacle(void);

/* Filters the calling thread and all that it starts. Returns the descriptor on which their calls arrive,
 * which no program inherits, or -1 with errno set. */
int filter_enter(void);

/* Answers the calls on a thread of its own, until this process exits. It takes the descriptor. The lists are
 * as in struct containment, and are copied. */
void filter_serve(int listener, char **writable, char **hidden);
