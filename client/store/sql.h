/* SQL statements with JSON for their parameters and their rows. These wait for the disk. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <sqlite3.h>
#include <stdbool.h>

/* One statement of a fixed text, which stays compiled until sql_close(). `values` is NULL or an array of
 * scalars. Returns the rows, as store_query() describes them. */
json_t *sql_run(sqlite3 *database, const char *sql, const json_t *values, GError **error);

/* NULL is allowed. */
void sql_close(sqlite3 *database);

/* Any number of statements, without parameters. */
bool sql_script(sqlite3 *database, const char *sql, GError **error);

/* The first column of the first row, borrowed, or NULL. */
json_t *sql_first(const json_t *rows);

/* Sets the connection's latest error: ERROR_STORAGE if it may pass, ERROR_IO for a bad sector, else
 * ERROR_FORMAT, which is no proof of damage. Returns false. */
bool sql_fail(sqlite3 *database, GError **error);

/* For a connection that has only read: fails in the same way if the system refused a read. SQLite reports
 * some of those as a malformed database, or as a finding of its integrity check. */
bool sql_was_readable(sqlite3 *database, GError **error);
