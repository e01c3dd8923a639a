#include "client/store/schema.h"

#include "client/store/sql.h"
#include "common/error.h"

/* Entry N leads from version N to N + 1. Add to the end, and never change one that has been released. */
static const char *const migrations[] = {
    "CREATE TABLE projects (url TEXT PRIMARY KEY, name TEXT NOT NULL, kind TEXT NOT NULL, data TEXT NOT "
    "NULL);"
    "INSERT INTO projects VALUES ('local', 'local', 'local', '{}');"
    "CREATE TABLE tasks (id INTEGER PRIMARY KEY AUTOINCREMENT, project TEXT NOT NULL, data TEXT NOT NULL);"
    "CREATE TABLE records (serial INTEGER PRIMARY KEY AUTOINCREMENT, task INTEGER NOT NULL UNIQUE,"
    " project TEXT NOT NULL, name TEXT NOT NULL, ended REAL NOT NULL, record TEXT NOT NULL);",

    "CREATE TABLE totals (key TEXT PRIMARY KEY, data TEXT NOT NULL);"
    "CREATE TABLE candidates (serial INTEGER PRIMARY KEY, task INTEGER NOT NULL UNIQUE, data TEXT NOT NULL);",
    "CREATE TABLE choices (name TEXT PRIMARY KEY, data TEXT NOT NULL);",

    "CREATE TABLE watched (key TEXT PRIMARY KEY, data TEXT NOT NULL);",
};

#define SCHEMA_VERSION ((int)G_N_ELEMENTS(migrations))

static bool migrate(sqlite3 *database, int version, GError **error)
{
    g_autoptr(GString) script = g_string_new("BEGIN IMMEDIATE;");
    for (; version < SCHEMA_VERSION; version++)
        g_string_append(script, migrations[version]);
    g_string_append_printf(script, "; PRAGMA user_version = %d; COMMIT", SCHEMA_VERSION);
    return sql_script(database, script->str, error);
}

bool schema_apply(sqlite3 *database, GError **error)
{
    json_auto_t *rows = sql_run(database, "PRAGMA user_version", NULL, error);
    if (!rows)
        return false;
    int version = (int)json_integer_value(json_array_get(json_array_get(rows, 0), 0));
    if (version < 0 || version > SCHEMA_VERSION)
        return error_set(error, ERROR_FORMAT,
                         "written by a newer release of pulsard (state version %d; this one reads up to %d)",
                         version, SCHEMA_VERSION);
    sqlite3_db_config(database, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
    return sql_script(database, "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL", error) &&
           (version == SCHEMA_VERSION || migrate(database, version, error));
}
