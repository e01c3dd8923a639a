/* Looks after the state folder: clears what a crash has left in it, keeps the records within their limit, and
 * holds the devices while the disk is full, read-only or stalled. */
#pragma once

#include <glib.h>

#include "client/core/services.h"

/* It must start before any source, which may give out an id whose files are still there. */
void *upkeep_start(struct services *services, GError **error);
void upkeep_stop(void *module);
