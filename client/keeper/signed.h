/* Checks a task's signed files as it starts, since they may have been replaced after their download. */
#pragma once

#include <glib.h>
#include <jansson.h>

/* Returns a mark that stays the same for as long as none of the files is touched, or NULL if one is missing
 * or is not what the project signed. Hashing a large library would leave the card idle, so that is skipped if
 * the launch spec's "checked" is this mark already. The caller frees it. */
char *signed_check(const json_t *spec, GError **error);
