/* A good guest on a desktop: holds cards while the user is active, on battery, outside set hours, or while
 * another program uses them, as far as the settings ask for it. */
#pragma once

#include <glib.h>
#include <jansson.h>

#include "client/core/services.h"

/* The module; it sets services->courtesy. */
void *courtesy_start(struct services *services, GError **error);
void courtesy_stop(void *module);

/* {user, user_note, power}. `courtesy` may be NULL. */
json_t *courtesy_to_json(const struct courtesy *courtesy);
