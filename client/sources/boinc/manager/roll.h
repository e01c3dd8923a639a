/* The projects as an account manager is told of them, with running totals of their work. */
#pragma once

#include "client/core/queue.h"
#include "client/core/services.h"

/* The rows of the BOINC projects, open or not. The caller frees the array. */
GPtrArray *roll_projects(const struct services *services);

/* The id that the projects know this host by, or NULL if there is none yet. */
const char *roll_host_cpid(const struct services *services);

/* Adds a task that has just ended to its project's totals. */
void roll_count(struct services *services, const struct task *task);

/* A <project> element for each. */
void roll_write(GString *out, const struct services *services, bool with_totals);
