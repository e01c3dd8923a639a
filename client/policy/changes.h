/* Changes of the settings while pulsard runs. Each is checked as a whole, and after a refusal nothing
 * differs. */
#pragma once

#include <jansson.h>

#include "client/core/services.h"
#include "client/settings/file.h"

/* For start-up: puts what `pulsard set` has kept into the settings. */
bool changes_load(struct services *services, GError **error);

/* Sets and keeps a value or, with a NULL `text`, drops the one that was set for just this scope. Remarks for
 * the user are appended to `notes`. */
bool changes_set(struct services *services, const char *name, const char *text, struct setting_scope scope,
                 json_t *notes, GError **error);

/* Takes the values of the file, read anew. */
bool changes_take_file(struct services *services, GPtrArray *values, json_t *notes, GError **error);

/* Whether the present settings name only known cards; and whether their rules can be met. */
bool changes_check_cards(const struct services *services, GError **error);
bool changes_check_rules(const struct services *services, GError **error);

/* {file, settings: [{name, value, origin, gpu, project, app, default, help}]}: each setting's value for
 * everyone, and then those in effect for some card, project or application. */
json_t *changes_describe(const struct settings *settings);
