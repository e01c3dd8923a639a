/* BOINC's computing preferences, the <global_preferences> element.
 *
 * A set of them is a JSON object of the numbers that are stated, under BOINC's names and in its units. A flag
 * is 0 or 1. "day_prefs" and "net_day_prefs" hold a day's own hours as [start, end], under "0" for Sunday to
 * "6". The caller owns the objects that these functions return. */
#pragma once

#include <jansson.h>

#include "client/base/state_dir.h"
#include "client/xml/reader.h"

#define PREFERENCES_ELEMENT "global_preferences"
#define PREFERENCES_OVERRIDE_FILE STATE_PREFERENCES

/* The set that a parsed element states. Unknown elements, venues and values that are no numbers are left out.
 */
json_t *preferences_read(const struct xml *element);

/* A set for each venue's name, and under "" the one for all other hosts. */
json_t *preferences_read_venues(const struct xml *element);

/* An override's set, with its "host_venue" as a string if it names one. People write these, so a tag without
 * a partner, or a value that is no number, is an error. `root` is a document's. */
json_t *preferences_read_override(const struct xml *root, GError **error);

/* The same of the file in `dir`; it waits for the disk. NULL with no error if it is missing or empty. */
json_t *preferences_load_override(const char *dir, GError **error);

/* `web` with `override` over it, and the stock client's values for those that pulsard follows and neither
 * states. Either may be NULL. */
json_t *preferences_combine(json_t *web, json_t *override);

/* Also writes the members "source_project", "mod_time" and "host_venue", if the set has them. */
void preferences_write(GString *out, const json_t *set);
