/* What one user of a service does not get to see of the others, and of the configuration file. */
#pragma once

#include "client/users/peer.h"

/* `record` is NULL if the task's is no longer kept. */
bool privacy_shows_candidates(uid_t user, const json_t *record);

/* Hides, in any reply of the API, what is not this user's to see. */
void privacy_filter(json_t *reply, uid_t user);
