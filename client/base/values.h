/* Between JSON values and the C values that the daemon keeps. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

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

/* A member's number brought within an int's range, or 0. A mere cast is undefined beyond it. */
int values_get_int(const json_t *object, const char *key);

/* A member's number, or NAN. */
double values_get_reading(const json_t *object, const char *key);

/* The first object in an array whose member `key` is that text, or NULL; and whether an array has a number.
 */
json_t *values_find(const json_t *array, const char *key, const char *text);
bool values_has_integer(const json_t *array, json_int_t number);

/* Makes *field, which is NULL or g_malloc'ed, a copy of `text`. */
void values_replace(char **field, const char *text);

/* Sorts the strings, ends the array with NULL, and returns them joined. The caller frees that. */
char *values_join_sorted(GPtrArray *strings, const char *separator);
