/* Reads a password or a key, which must not stand on a command line. */
#pragma once

#include <glib.h>

/* The first line of standard input, which a terminal does not show as it is typed. An error starts with
 * `flag`. The caller frees it. */
char *secret_read(const char *flag, const char *what, GError **error);
