#include "client/store/sql.h"

#include <errno.h>
#include <string.h>

#include "client/base/values.h"
#include "common/error.h"

static bool may_pass(int code)
{
    static const int passing[] = {SQLITE_FULL, SQLITE_IOERR,  SQLITE_CANTOPEN, SQLITE_READONLY, SQLITE_PERM,
                                  SQLITE_BUSY, SQLITE_LOCKED, SQLITE_NOMEM,    SQLITE_PROTOCOL};
    for (size_t i = 0; i < G_N_ELEMENTS(passing); i++)
        if ((code & 0xff) == passing[i])
            return code != SQLITE_IOERR_SHORT_READ;
    return false;
}

/* SQLite's own list for SQLITE_IOERR_CORRUPTFS, and what ext4 and XFS say of their own damage. */
static bool is_bad_sector(int cause)
{
    return cause == EIO || cause == ENXIO || cause == ERANGE || cause == EBADMSG || cause == EUCLEAN;
}

/* The latest errno of the journal or of the database, as `which` says. */
static int file_errno(sqlite3 *database, int which)
{
    sqlite3_file *file = NULL;
    int cause = 0;
    sqlite3_file_control(database, "main", which, (void *)&file);
    if (file && file->pMethods)
        file->pMethods->xFileControl(file, SQLITE_FCNTL_LAST_ERRNO, &cause);
    return cause;
}

static int files_errno(sqlite3 *database)
{
    int cause = file_errno(database, SQLITE_FCNTL_JOURNAL_POINTER);
    return cause ? cause : file_errno(database, SQLITE_FCNTL_FILE_POINTER);
}

static bool fail_to_read(int cause, GError **error)
{
    return error_set(error, is_bad_sector(cause) ? ERROR_IO : ERROR_STORAGE, "%s", g_strerror(cause));
}

bool sql_was_readable(sqlite3 *database, GError **error)
{
    int cause = files_errno(database);
    return !cause || fail_to_read(cause, error);
}

bool sql_fail(sqlite3 *database, GError **error)
{
    int code = sqlite3_extended_errcode(database), cause = sqlite3_system_errno(database);
    if (!cause && (code & 0xff) == SQLITE_IOERR)
        cause = files_errno(database); /* SQLite's message for a failed commit does not say why */
    if (code == SQLITE_IOERR_CORRUPTFS || code == SQLITE_IOERR_READ)
        return fail_to_read(cause ? cause : EIO, error);
    bool from_system = cause && ((code & 0xff) == SQLITE_IOERR || (code & 0xff) == SQLITE_CANTOPEN);
    return error_set(error, may_pass(code) ? ERROR_STORAGE : ERROR_FORMAT, "%s",
                     from_system ? g_strerror(cause) : sqlite3_errmsg(database));
}

json_t *sql_first(const json_t *rows)
{
    return json_array_get(json_array_get(rows, 0), 0);
}

static void bind(sqlite3_stmt *statement, int place, const json_t *value)
{
    if (json_is_string(value))
        sqlite3_bind_text(statement, place, json_string_value(value), -1, SQLITE_STATIC);
    else if (json_is_integer(value))
        sqlite3_bind_int64(statement, place, json_integer_value(value));
    else if (json_is_real(value))
        sqlite3_bind_double(statement, place, json_real_value(value));
    else if (json_is_boolean(value))
        sqlite3_bind_int(statement, place, json_is_true(value));
}

static json_t *read_column(sqlite3_stmt *statement, int column)
{
    switch (sqlite3_column_type(statement, column)) {
    case SQLITE_INTEGER:
        return json_integer(sqlite3_column_int64(statement, column));
    case SQLITE_FLOAT:
        return values_real(sqlite3_column_double(statement, column));
    case SQLITE_NULL:
        return json_null();
    default:
        break;
    }
    const char *text = (const char *)sqlite3_column_text(statement, column);
    if (!g_str_has_suffix(sqlite3_column_name(statement, column), "_json"))
        return values_text(text);
    json_t *value = json_loads(text, JSON_DECODE_ANY, NULL);
    return value ? value : json_null();
}

/* Compiling a statement with the seal's triggers costs more than running it. */
static sqlite3_stmt *find_compiled(sqlite3 *database, const char *sql)
{
    sqlite3_stmt *statement = sqlite3_next_stmt(database, NULL);
    while (statement && strcmp(sqlite3_sql(statement), sql) != 0)
        statement = sqlite3_next_stmt(database, statement);
    return statement;
}

json_t *sql_run(sqlite3 *database, const char *sql, const json_t *values, GError **error)
{
    sqlite3_stmt *statement = find_compiled(database, sql);
    if (!statement && sqlite3_prepare_v2(database, sql, -1, &statement, NULL) != SQLITE_OK) {
        sql_fail(database, error);
        return NULL;
    }
    for (size_t i = 0; i < json_array_size(values); i++)
        bind(statement, (int)i + 1, json_array_get(values, i));
    json_t *rows = json_array();
    int status;
    while ((status = sqlite3_step(statement)) == SQLITE_ROW) {
        json_t *row = json_array();
        for (int column = 0; column < sqlite3_column_count(statement); column++)
            json_array_append_new(row, read_column(statement, column));
        json_array_append_new(rows, row);
    }
    if (status != SQLITE_DONE) {
        sql_fail(database, error);
        g_clear_pointer(&rows, json_decref);
    }
    sqlite3_reset(statement);
    sqlite3_clear_bindings(statement);
    return rows;
}

void sql_close(sqlite3 *database)
{
    for (sqlite3_stmt *statement; database && (statement = sqlite3_next_stmt(database, NULL));)
        sqlite3_finalize(statement);
    sqlite3_close(database);
}

bool sql_script(sqlite3 *database, const char *sql, GError **error)
{
    return sqlite3_exec(database, sql, NULL, NULL, NULL) == SQLITE_OK || sql_fail(database, error);
}
