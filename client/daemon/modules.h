/* The parts that a running daemon starts, in order, and stops in reverse, and their share of the status. */
#pragma once

#include <glib.h>

#include "client/core/api.h"

struct module {
    void *(*start)(struct services *services, GError **error); /* NULL is a failure, and the daemon exits */
    void (*stop)(void *module); /* the loop has ended, but writes are still stored */
    /* Optional: adds the module's members to a status that has those of views_status(). It is also called
     * offline, when the module has not been started and its place in `services` is NULL. */
    void (*describe)(const struct services *services, json_t *status);
};

/* Ends with a NULL start. */
extern const struct module modules_table[];

void modules_route_status(struct api_request *request);
