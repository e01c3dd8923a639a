/* The temperature limit: a card that reaches it rests until it has cooled by the hysteresis. */
#pragma once

#include <glib.h>

#include "client/core/services.h"

void *heat_start(struct services *services, GError **error);
void heat_stop(void *module);
