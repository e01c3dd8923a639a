/* The API over HTTP: always on the Unix socket, and on TCP if the setting `http` says so. */
#pragma once

#include <glib.h>

#include "client/core/services.h"

void *server_start(struct services *services, GError **error);
void server_stop(void *module);
