/* Keeps the files that hold keys closed to other users. Their modes are put right at each start, and at once
 * wherever no filter keeps applications from changing them. */
#pragma once

#include <glib.h>

#include "client/core/services.h"

/* The paths of those files that others may read or write. */
GPtrArray *privacy_exposed(const char *state_dir);

void *privacy_start(struct services *services, GError **error);
void privacy_stop(void *module);
