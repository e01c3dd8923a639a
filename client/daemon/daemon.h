/* The daemon's life, from taking the lock to its last commit. */
#pragma once

#include <glib.h>

#include "client/core/services.h"

/* `services` is as assembly_open() wants it. Returns after a signal to stop or, with until_idle, when idle.
 */
bool daemon_run(struct services *services, GError **error);
