/* How much of the time this host computes, from which servers judge what it can finish by a deadline. */
#pragma once

#include <glib.h>

#include "client/core/services.h"

/* A module. It keeps count only while a project is attached. */
void *uptime_start(struct services *services, GError **error);
void uptime_stop(void *module);

/* A <time_stats> element. */
void uptime_write(GString *out, const struct services *services);

/* The part of all time in which cards have computed, or were free to. */
double uptime_availability(const struct services *services);
