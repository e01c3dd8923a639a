#include "client/store/seal.h"

#include <string.h>
#include <zlib.h>

#include "client/store/sql.h"
#include "common/error.h"

/* Each table with its columns, where @ stands for the name of the row. */
#define TABLES                                                                                               \
    "SELECT t.name, (SELECT group_concat(printf('@.\"%w\"', name)) FROM pragma_table_info(t.name))"          \
    " FROM sqlite_master t WHERE type = 'table' AND name NOT IN ('seal', 'sqlite_sequence')"

/* What no trigger can follow, with the seal's own numbers. */
#define FRAME                                                                                                \
    "(SELECT sum(row_crc(name, tbl_name, sql)) FROM sqlite_master)"                                          \
    " + (SELECT coalesce(sum(row_crc(name, seq)), 0) FROM sqlite_sequence) + row_crc(version, ?1, ?2)"

/* Numbers go in as their bits, since their text differs between releases of SQLite. */
static uLong add_value(uLong crc, sqlite3_value *value)
{
    int type = sqlite3_value_type(value);
    if (type == SQLITE_INTEGER || type == SQLITE_FLOAT) {
        double number = sqlite3_value_double(value);
        guint64 bits;
        memcpy(&bits, &number, sizeof bits);
        bits = GUINT64_TO_LE(bits);
        return crc32_z(crc, (const Bytef *)&bits, sizeof bits);
    }
    const Bytef *bytes = sqlite3_value_blob(value), end = (Bytef)type;
    if (bytes)
        crc = crc32_z(crc, bytes, (size_t)sqlite3_value_bytes(value));
    return crc32_z(crc, &end, 1);
}

static void row_crc(sqlite3_context *context, int count, sqlite3_value **values)
{
    uLong crc = 0;
    for (int i = 0; i < count; i++)
        crc = add_value(crc, values[i]);
    sqlite3_result_int64(context, (sqlite3_int64)crc);
}

static void seal_add(sqlite3_context *context, int count G_GNUC_UNUSED, sqlite3_value **values)
{
    ((struct seal *)sqlite3_user_data(context))->sum += sqlite3_value_int64(values[0]);
}

bool seal_attach(struct seal *seal, sqlite3 *database, GError **error)
{
    *seal = (struct seal){0};
    if (sqlite3_create_function(database, "row_crc", -1, SQLITE_UTF8, NULL, row_crc, NULL, NULL) ||
        sqlite3_create_function(database, "seal_add", 1, SQLITE_UTF8, seal, seal_add, NULL, NULL))
        return sql_fail(database, error);
    return true;
}

/* Runs `pattern` for each table, with {table} replaced by its name, and {old} and {new} by a row's CRC. */
static bool for_each_table(sqlite3 *database, const char *pattern, GError **error)
{
    json_auto_t *tables = sql_run(database, TABLES, NULL, error);
    for (size_t i = 0; i < json_array_size(tables); i++) {
        const char *name, *columns;
        if (json_unpack(json_array_get(tables, i), "[ss]", &name, &columns) != 0)
            return error_set(error, ERROR_FORMAT, "a table has no columns");
        g_autofree char *crc = g_strdup_printf("row_crc('{table}', @.rowid, %s)", columns);
        g_autoptr(GString) script = g_string_new(pattern);
        g_string_replace(script, "{old}", crc, 0);
        g_string_replace(script, "@", "old", 0);
        g_string_replace(script, "{new}", crc, 0);
        g_string_replace(script, "@", "new", 0);
        g_string_replace(script, "{table}", name, 0);
        if (!sql_script(database, script->str, error))
            return false;
    }
    return tables != NULL;
}

static bool add_up(struct seal *seal, sqlite3 *database, GError **error)
{
    seal->sum = 0;
    return for_each_table(database, "SELECT seal_add(sum({new})) FROM {table} AS new", error);
}

static json_t *numbers_of(const struct seal *seal)
{
    return json_pack("[II]", (json_int_t)seal->writes, (json_int_t)seal->sum);
}

static bool holds(sqlite3 *database, const char *sql, const json_t *values, const char *fault, GError **error)
{
    json_auto_t *rows = sql_run(database, sql, values, error);
    return rows && (json_integer_value(sql_first(rows)) == 1 || error_set(error, ERROR_FORMAT, "%s", fault));
}

/* As a statement, since SQLite 3.46 takes the argument of pragma_integrity_check() for a table's name. */
static bool pages_fit(sqlite3 *database, GError **error)
{
    json_auto_t *rows = sql_run(database, "PRAGMA integrity_check(1)", NULL, error);
    return rows && (g_strcmp0(json_string_value(sql_first(rows)), "ok") == 0 ||
                    error_set(error, ERROR_FORMAT, "its pages do not fit together"));
}

bool seal_check(struct seal *seal, sqlite3 *database, bool thorough, GError **error)
{
    json_auto_t *rows = sql_run(database, "SELECT writes, sum, frame FROM seal", NULL, error);
    if (!rows)
        return false;
    int64_t sum = json_integer_value(json_array_get(json_array_get(rows, 0), 1));
    *seal = (struct seal){json_integer_value(sql_first(rows)), sum};
    if (g_strcmp0(json_string_value(json_array_get(json_array_get(rows, 0), 2)), "edited") == 0) {
        seal->writes++; /* the owner's edit wins over the mirror */
        return add_up(seal, database, error);
    }
    json_auto_t *numbers = numbers_of(seal);
    if (!holds(database, "SELECT frame = " FRAME " FROM seal", numbers, "its checksum is wrong", error))
        return false;
    return !thorough || (pages_fit(database, error) && add_up(seal, database, error) &&
                         (seal->sum == sum || error_set(error, ERROR_FORMAT, "its checksum is wrong")));
}

bool seal_follow(sqlite3 *database, GError **error)
{
    /* Without recursive triggers, a row that REPLACE removes would go unseen. */
    return sql_script(database, "PRAGMA temp_store = MEMORY; PRAGMA recursive_triggers = ON", error) &&
           for_each_table(database,
                          "CREATE TEMP TRIGGER {table}_in AFTER INSERT ON {table}"
                          " BEGIN SELECT seal_add({new}); END;"
                          "CREATE TEMP TRIGGER {table}_out AFTER DELETE ON {table}"
                          " BEGIN SELECT seal_add(-{old}); END;"
                          "CREATE TEMP TRIGGER {table}_over AFTER UPDATE ON {table}"
                          " BEGIN SELECT seal_add({new} - {old}); END",
                          error);
}

bool seal_store(struct seal *seal, sqlite3 *database, GError **error)
{
    json_auto_t *numbers = numbers_of(seal);
    json_auto_t *rows =
        sql_run(database, "UPDATE seal SET writes = ?1, sum = ?2, frame = " FRAME, numbers, error);
    return rows != NULL;
}

bool seal_renew(struct seal *seal, sqlite3 *database, GError **error)
{
    seal->writes++;
    return add_up(seal, database, error) && seal_store(seal, database, error);
}
