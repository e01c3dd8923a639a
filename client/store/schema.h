/* The database's layout, and the way to it from every earlier one. */
#pragma once

#include <glib.h>
#include <sqlite3.h>
#include <stdbool.h>

/* Reads the version. A newer release's fails with ERROR_UNSUPPORTED, and a damaged one with ERROR_FORMAT. */
bool schema_check(sqlite3 *database, int *version, GError **error);

bool schema_is_current(int version);

/* Leads from *version, which is 0 for an empty database, to the current one, in the caller's transaction. */
bool schema_migrate(sqlite3 *database, int *version, GError **error);
