/* What an account manager's reply does to the projects. All of it also works with no daemon. */
#pragma once

#include "client/core/services.h"
#include "client/xml/reader.h"

enum { ORDERS_MAX_PROJECTS = 256, ORDERS_MAX_KEYWORDS = 4096 };

/* Returns 0 if every signature is right, and none is missing. Otherwise it returns an error number, and sets
 * `error`. */
int orders_check(const struct services *services, const struct xml *reply, GError **error);

/* For a reply that has passed every check. `manager` is its name for the log. */
void orders_obey(struct services *services, const struct xml *reply, const char *manager,
                 const char *host_cpid);

/* The host leaves the manager. Its projects stay as they are, and become the owner's. */
void orders_revoke(struct services *services);

/* Detaches the projects that are leaving and have no task left, not even one to report. */
void orders_finish_leaving(struct services *services);
