/* Keeps systemd's watchdog fed and its status line fresh. It runs on the event loop, so a loop that is stuck
 * gets the service restarted. */
#pragma once

#include <glib.h>

#include "client/core/services.h"

void *notify_start(struct services *services, GError **error);
void notify_stop(void *module);
