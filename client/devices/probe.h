/* One run of `pulsard-search --list-devices`. */
#pragma once

#include <glib.h>
#include <jansson.h>

struct probe;
struct services;

/* `listing` is borrowed, and NULL after an error. The callback may destroy the probe. */
typedef void probe_fn(json_t *listing, const GError *error, void *data);

struct probe *probe_start(const struct services *services, probe_fn *done, void *data, GError **error);
void probe_destroy(struct probe *probe);
