/* Reads the configuration file and the preferences' override again, on SIGHUP or on request, and tells
 * systemd. */
#pragma once

#include "client/core/api.h"

/* The module; it sets services->reload. It fails if the rules can never be met. */
void *reload_start(struct services *services, GError **error);
void reload_stop(void *module);

/* Sets the status's `settings_trouble`. */
void reload_describe(const struct services *services, json_t *status);

void reload_route(struct api_request *request);

/* Why the latest reload was refused, or what else is wrong with the settings; or NULL. The caller frees it.
 */
char *reload_trouble(const struct services *services);
