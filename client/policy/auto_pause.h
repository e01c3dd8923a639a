/* Pauses cards while the user is active, on battery, outside set hours, while a named program runs, or while
 * another program uses them, as far as the settings ask for it. */
#pragma once

#include <glib.h>
#include <jansson.h>

#include "client/core/services.h"

/* The module; it sets services->auto_pause. */
void *auto_pause_start(struct services *services, GError **error);
void auto_pause_stop(void *module);

/* Sets the status's `conditions`: {user, user_note, power}. */
void auto_pause_describe(const struct services *services, json_t *status);
