/* A good guest on a desktop: holds cards while the user is active, on battery, outside set hours, or while
 * another program uses them, as far as the settings ask for it. */
#pragma once

#include <glib.h>
#include <jansson.h>

#include "client/core/services.h"

/* The module; it sets services->auto_pause. */
void *auto_pause_start(struct services *services, GError **error);
void auto_pause_stop(void *module);

/* {user, user_note, power}. `auto_pause` may be NULL. */
json_t *auto_pause_to_json(const struct auto_pause *auto_pause);
