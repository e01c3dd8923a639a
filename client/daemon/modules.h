/* The parts that a running daemon starts, in order, and stops in reverse. */
#pragma once

#include <glib.h>

#include "client/core/services.h"

struct module {
    void *(*start)(struct services *services, GError **error); /* NULL is a failure, and the daemon exits */
    void (*stop)(void *module); /* the loop has ended, but writes are still stored */
};

/* Ends with a NULL start. */
extern const struct module modules_table[];
