/* Puts the services together on a state folder whose lock the caller holds, and takes them apart. */
#pragma once

#include <glib.h>

#include "client/core/services.h"

/* The caller has set `settings`, `state_dir` and the flags. The dispatcher is left to the daemon. */
bool assembly_open(struct services *services, GError **error);

/* False if the last changes could not be stored within `timeout_s`. */
bool assembly_close(struct services *services, double timeout_s);
