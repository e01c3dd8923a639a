/* How a keeper gets into its slot and starts the application. `spec` is the launch spec of keeper.h. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <sys/types.h>

#include "client/keeper/tracer.h"

struct launch {
    const json_t *spec;
    int rules; /* Landlock's, or -1 for none. They are made once, since a confined process cannot list /dev */
    struct tracer tracer;
    const char *obstacle, *loss; /* of tracer.h, if it is confined but has no tracer */
};

/* Makes the slot the working folder, once the keeper before has gone with all its processes. This process is
 * then confined as the application will be, so no link that the application plants can lead it outside. */
bool launch_enter(struct launch *launch, const json_t *spec, GError **error);

/* Returns the application's pid, or -1. */
pid_t launch_application(struct launch *launch, GError **error);
