/* A project's addresses. The caller frees what these return. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* A master URL as BOINC spells it: with a scheme, single slashes and a final one. NULL if it is no such URL.
 */
char *url_canonical(const char *text, GError **error);

/* The name of the project's folder, which is the stock client's too. It does not depend on the scheme. */
char *url_folder_name(const char *canonical);

/* Whether two canonical URLs differ in their scheme and their case at most. */
bool url_same_site(const char *a, const char *b);

/* False if going from `before` to `url` would lose HTTPS. */
bool url_is_as_secure(const char *url, const char *before);

/* The scheduler URLs that a master page names, each once. */
char **url_schedulers(const char *page);
