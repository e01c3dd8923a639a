/* The state's three files. The database and its mirror take every write before it counts as durable, so
 * either can replace the other with nothing lost. The third, seldom written, has the accounts and the user's
 * choices, for when both are gone. These wait for the disk. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

struct copies;

struct statement {
    const char *sql;
    json_t *values;
};

/* `path` is the database's. Creates or repairs what needs it. Newer state is refused, untouched. Unless
 * `thorough`, the rows are not read. */
struct copies *copies_open(const char *path, bool thorough, GError **error);
void copies_close(struct copies *copies);

/* Writes the statements as one transaction. After a failure, the next call must begin with the same ones. */
bool copies_commit(struct copies *copies, const struct statement *statements, size_t count, GError **error);

/* The rows of one statement that changes nothing. */
json_t *copies_query(struct copies *copies, const char *sql, const json_t *values, GError **error);
