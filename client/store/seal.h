/* A checksum over all that a database holds, kept up to date with every transaction. SQLite's own check finds
 * broken trees, but neither a flipped bit in a value nor a row that has gone. These wait for the disk. */
#pragma once

#include <glib.h>
#include <sqlite3.h>
#include <stdbool.h>
#include <stdint.h>

/* It must stay in place while its connection is open. */
struct seal {
    int64_t writes; /* how many statements the database has taken in its life */
    int64_t sum;    /* of the rows' CRC-32s */
};

/* Comes first on each connection. */
bool seal_attach(struct seal *seal, sqlite3 *database, GError **error);

/* Reads the seal, and fails with ERROR_FORMAT unless it fits the layout; if `thorough`, every row too. */
bool seal_check(struct seal *seal, sqlite3 *database, bool thorough, GError **error);

/* From now on `sum` follows each change to a row. After a rollback, the caller puts it back. */
bool seal_follow(sqlite3 *database, GError **error);

/* Both belong at the end of a transaction. The second is for changes that were not followed. */
bool seal_store(struct seal *seal, sqlite3 *database, GError **error);
bool seal_renew(struct seal *seal, sqlite3 *database, GError **error);
