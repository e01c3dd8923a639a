/* Between JSON values and the C values that the daemon keeps. */
#pragma once

#include <glib.h>
#include <jansson.h>

/* A string, with any bytes that are not UTF-8 replaced; null for NULL. */
json_t *values_text(const char *text);

/* A number; null unless finite. */
json_t *values_real(double number);

/* An array of strings, and back. What is not a string is left out. */
json_t *values_from_strv(char *const *strings);
char **values_to_strv(const json_t *array);

/* A member's string, or `fallback`; and its number, or 0. */
const char *values_get_text(const json_t *object, const char *key, const char *fallback);
double values_get_real(const json_t *object, const char *key);

/* Makes *field, which is NULL or g_malloc'ed, a copy of `text`. */
void values_replace(char **field, const char *text);
