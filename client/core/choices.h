/* What was chosen by command or by trial, kept in the state over restarts: a JSON array under each name. */
#pragma once

#include <glib.h>
#include <jansson.h>

struct store;

/* For start-up only. The array is empty if nothing is kept; the caller owns it. */
json_t *choices_load(struct store *store, const char *name, GError **error);
void choices_save(struct store *store, const char *name, json_t *choices);
