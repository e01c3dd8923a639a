/* The account manager, a web site that chooses this host's projects: joining, leaving, and when to sync. */
#pragma once

#include "client/core/api.h"

/* A module, which sets services->manager. It starts after the projects have opened. */
void *manager_start(struct services *services, GError **error);
void manager_stop(void *module);

/* Adds "manager", and "managed" and "leaving" to each project. Never a login or a key. */
void manager_describe(const struct services *services, json_t *status);

/* POST /api/manager */
void manager_route(struct api_request *request);

/* BOINC's number for the refusal that the route is just giving. It needs a daemon. */
int manager_error_number(const struct services *services);
