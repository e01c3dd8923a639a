/* A project's addresses. The caller frees what these return. */
#pragma once

#include <glib.h>

/* A master URL as BOINC spells it: with a scheme, single slashes and a final one. NULL if it is no such URL.
 */
char *url_canonical(const char *text, GError **error);

/* The name of the project's folder, which is the stock client's too. It does not depend on the scheme. */
char *url_folder_name(const char *canonical);

/* The scheduler URLs that a master page names, each once. */
char **url_schedulers(const char *page);
