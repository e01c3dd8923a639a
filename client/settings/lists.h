/* The settings whose values are lists: an application's environment, and its paths. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Splits NAME=VALUE words as a shell would. The caller frees them. */
char **lists_parse_environment(const char *value, GError **error);
bool lists_check_environment(const char *value, GError **error);

/* Absolute paths between colons. */
bool lists_check_paths(const char *value, GError **error);
