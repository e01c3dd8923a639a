/* What one user of a service does not get to see of the others, and of the configuration file. */
#pragma once

#include "client/settings/settings.h"
#include "client/users/peer.h"

/* `record` is NULL if the task's is no longer kept. */
bool privacy_shows_candidates(uid_t user, const json_t *record);

/* Copies of an application's words without the values in app_environment, or without the paths that it is
 * granted. The caller frees them. */
char *privacy_hide_environment(const struct settings *settings, const char *text);
char *privacy_hide_paths(const struct settings *settings, const char *text);

/* Hides, in any reply of the API, what is not this user's to see. */
void privacy_filter(json_t *reply, uid_t user);
