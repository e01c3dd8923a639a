/* Follows the tasks of a stock BOINC client on this machine, while the setting `watch` is on, and measures
 * them from outside. It only reads. */
#pragma once

#include <glib.h>
#include <jansson.h>

#include "client/core/services.h"

/* The module; it sets services->watch. */
void *watch_start(struct services *services, GError **error);
void watch_stop(void *module);

/* Adds the watched tasks to a status's `tasks`, and sets its `watch`: {address, connected, note}, or null if
 * nothing is watched. */
void watch_describe(const struct services *services, json_t *status);
