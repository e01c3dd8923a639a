/* Hours of the week, as in "22:00-07:00, sat-sun 00:00-24:00". Empty text is every hour. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define HOURS_NEVER "never"

bool hours_check(const char *text, GError **error);

/* `day` is 0 for Monday; `minute` counts from midnight. A span across midnight belongs to the day of its
 * start.
 */
bool hours_include(const char *text, int day, int minute);

/* The same of the local time that is `ahead_s` from now. */
bool hours_include_now(const char *text, double ahead_s);
