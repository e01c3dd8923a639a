/* What an account manager has said of the projects, as it is kept in their source_data. The folder manager/
 * writes it, and the rest of the source reads it here. */
#pragma once

#include <glib.h>

#include "client/core/project.h"
#include "client/core/services.h"

/* An object, while the manager controls the project: {attached, share, no_rsc, when_done}. `attached` is true
 * if the manager attached it, and `when_done` if it goes at the first sync that finds it without tasks. */
#define MANAGED "managed"

/* True if the project is to be detached as soon as its last task has been reported. */
#define MANAGED_LEAVING "leaving"

/* {yes, no}: the volunteer's keywords, as arrays of numbers. It is kept with the local project. */
#define MANAGED_KEYWORDS "user_keywords"

/* NULL unless the manager controls it. */
json_t *managed_terms(const struct project *row);

bool managed_was_attached(const struct project *row);
bool managed_is_leaving(const struct project *row);

/* The manager's resource share, or `otherwise`. */
double managed_share(const struct project *row, double otherwise);

/* A bit for each resource that the manager rules out. */
int managed_unwanted(const struct project *row);

/* A <user_keywords> element for a scheduler, if there are any. */
void managed_write_keywords(GString *out, const struct services *services);
