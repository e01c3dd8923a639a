/* A keeper's child that traces the application's processes, and handles the calls at which filter.h stops
 * them. No signal ends such a stop, whereas one would end a wait for seccomp's own notifications with EINTR.
 * If the tracer dies, so do all those processes. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

#include "client/keeper/contain.h"

struct tracer {
    pid_t pid; /* 0 for none */
    int socket;
};

/* Why this system cannot trace and filter, or NULL if it can. The answer can change at any time. It waits for
 * processes, so the daemon leaves the question to its keepers. */
const char *tracer_obstacle(void);

/* What follows from an obstacle, as a phrase. */
const char *tracer_loss(void);

/* The keeper must have one thread, and be in its slot. The tracer ends with the last process that it traces,
 * or with the keeper. It is confined only if the keeper is so already. */
bool tracer_start(struct tracer *tracer, const struct containment *containment, GError **error);

/* Has the calling process, a child of the keeper, traced and filtered with all that it starts. */
bool tracer_enter(const struct tracer *tracer, GError **error);
