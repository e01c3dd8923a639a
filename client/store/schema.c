#include "client/store/schema.h"

#include "client/store/sql.h"
#include "common/error.h"

/* Entry N leads from version N to N + 1. Add to the end, and never change one that has been released. Each
 * version has a sample in tests/system/stored. */
static const char *const migrations[] = {
    "CREATE TABLE seal (version INTEGER, writes INTEGER, sum INTEGER, frame);"
    "INSERT INTO seal VALUES (0, 0, 0, 0);"
    "CREATE TABLE projects (url TEXT PRIMARY KEY, name TEXT NOT NULL, kind TEXT NOT NULL,"
    " data TEXT NOT NULL);"
    "INSERT INTO projects VALUES ('local', 'local', 'local', '{}');"
    "CREATE TABLE tasks (id INTEGER PRIMARY KEY AUTOINCREMENT, project TEXT NOT NULL, data TEXT NOT NULL);"
    "CREATE TABLE records (serial INTEGER PRIMARY KEY AUTOINCREMENT, task INTEGER NOT NULL UNIQUE,"
    " project TEXT NOT NULL, name TEXT NOT NULL, ended REAL NOT NULL, record TEXT NOT NULL);"
    "CREATE TABLE totals (key TEXT PRIMARY KEY, data TEXT NOT NULL);"
    "CREATE TABLE candidates (serial INTEGER PRIMARY KEY, task INTEGER NOT NULL UNIQUE, data TEXT NOT NULL);"
    "CREATE TABLE choices (name TEXT PRIMARY KEY, data TEXT NOT NULL);"
    "CREATE TABLE watched (key TEXT PRIMARY KEY, data TEXT NOT NULL);",

    "CREATE TABLE outcomes (task INTEGER PRIMARY KEY, done INTEGER NOT NULL);"
    "CREATE TABLE stderr (serial INTEGER PRIMARY KEY, task INTEGER NOT NULL UNIQUE, name TEXT NOT NULL,"
    " done INTEGER NOT NULL, text TEXT NOT NULL);",
};

#define SCHEMA_VERSION ((int)G_N_ELEMENTS(migrations))

bool schema_is_current(int version)
{
    return version == SCHEMA_VERSION;
}

bool schema_migrate(sqlite3 *database, int *version, GError **error)
{
    g_autoptr(GString) script = g_string_new(NULL);
    for (; *version < SCHEMA_VERSION; ++*version)
        g_string_append(script, migrations[*version]);
    g_string_append_printf(script, "; PRAGMA user_version = %d; UPDATE seal SET version = %d", *version,
                           *version);
    return sql_script(database, script->str, error);
}

bool schema_check(sqlite3 *database, int *version, GError **error)
{
    json_auto_t *header = sql_run(database, "PRAGMA user_version", NULL, error);
    if (!header)
        return false;
    *version = (int)json_integer_value(sql_first(header));
    json_auto_t *seal = sql_run(database, "SELECT version FROM seal", NULL, NULL);
    /* In doubt it is left alone: only the seal's word, one bit away, shows that the header is at fault. */
    unsigned difference = (unsigned)*version ^ (unsigned)json_integer_value(sql_first(seal));
    bool flipped = seal && __builtin_popcount(difference) == 1;
    if (*version > SCHEMA_VERSION && !flipped)
        return error_set(error, ERROR_UNSUPPORTED,
                         "written by a newer release of pulsard (state version %d; this one reads up to %d)",
                         *version, SCHEMA_VERSION);
    return (*version > 0 && *version <= SCHEMA_VERSION && (!seal || !difference)) ||
           error_set(error, ERROR_FORMAT, "its version is missing or wrong");
}
