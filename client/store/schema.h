/* The database's layout, and the way to it from every earlier one. */
#pragma once

#include <glib.h>
#include <sqlite3.h>
#include <stdbool.h>

/* Brings the database up to date in one transaction. One from a newer release is refused before any write. */
bool schema_apply(sqlite3 *database, GError **error);
