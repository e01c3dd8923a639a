/* Translates between BOINC's computing preferences and pulsard's settings. Sets are as in preferences.h. */
#pragma once

#include <jansson.h>

#include "client/settings/settings.h"

/* An object with the text of each setting that `stated` has a say in. `all` is the whole set, from
 * preferences_combine(). The caller owns it. */
json_t *equivalents_to_settings(const json_t *all, const json_t *stated);

/* Changes the whole set where the settings say otherwise. Hours that they give are left out. */
void equivalents_follow_settings(json_t *all, const struct settings *settings);
