/* SQL statements with JSON for their parameters and their rows. These wait for the disk. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <sqlite3.h>
#include <stdbool.h>

/* One statement. `values` is NULL or an array of scalars. Returns the rows, as store_query() describes them.
 */
json_t *sql_run(sqlite3 *database, const char *sql, const json_t *values, GError **error);

/* Any number of statements, without parameters. */
bool sql_script(sqlite3 *database, const char *sql, GError **error);
