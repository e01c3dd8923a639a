#include "client/store/copy.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "client/store/schema.h"
#include "client/store/sql.h"
#include "common/error.h"
#include "common/file.h"

void copy_close(struct copy *copy)
{
    sql_close(g_steal_pointer(&copy->database));
}

static bool connect_to(struct copy *copy, const char *path, GError **error)
{
    if (sqlite3_open_v2(path, &copy->database, SQLITE_OPEN_READWRITE, NULL) != SQLITE_OK)
        return sql_fail(copy->database, error);
    sqlite3_busy_timeout(copy->database, 100);
    /* Until the file is known to be ours and whole, even closing must not write. */
    sqlite3_db_config(copy->database, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    return seal_attach(&copy->seal, copy->database, error);
}

static bool check(struct copy *copy, bool thorough, GError **error)
{
    if (!schema_check(copy->database, &copy->version, error))
        return false;
    if (sqlite3_db_readonly(copy->database, "main")) /* though it was not before the header was read */
        return error_set(error, ERROR_FORMAT, "its header forbids writing");
    return sql_script(copy->database, "PRAGMA cache_size = -512", error) &&
           seal_check(&copy->seal, copy->database, thorough, error);
}

/* A fault that a new state shows too lies in the check, or in this release of SQLite. */
static bool check_works(bool thorough, GError **error)
{
    struct copy sound;
    g_autoptr(GError) fault = NULL;
    bool works = copy_create(&sound, &fault) && check(&sound, thorough, &fault);
    copy_close(&sound);
    return works || error_set(error, error_kind(fault) == ERROR_STORAGE ? ERROR_STORAGE : ERROR_UNSUPPORTED,
                              "cannot be checked with SQLite %s: %s", sqlite3_libversion(), fault->message);
}

/* Fails with ERROR_FORMAT only if the fault is known to be in what the file holds. */
static bool open_and_check(struct copy *copy, bool thorough, GError **error)
{
    if (!connect_to(copy, copy->path, error))
        return false;
    if (sqlite3_db_readonly(copy->database, "main")) /* SQLite settles for that in silence */
        return error_set(error, ERROR_STORAGE, "cannot be opened for writing");
    g_autoptr(GError) fault = NULL;
    if (check(copy, thorough, &fault))
        return true;
    if (error_kind(fault) != ERROR_FORMAT ||
        (sql_was_readable(copy->database, error) && check_works(thorough, error)))
        g_propagate_error(error, g_steal_pointer(&fault));
    return false;
}

enum copy_verdict copy_examine(struct copy *copy, bool thorough, GError **error)
{
    if (access(copy->path, R_OK | W_OK) != 0) {
        if (errno == ENOENT)
            return COPY_MISSING;
        error_system(error, "cannot open %s", copy->path);
        return COPY_REFUSED;
    }
    GError *fault = NULL;
    if (open_and_check(copy, thorough, &fault))
        return COPY_GOOD;
    copy_close(copy);
    switch (error_kind(fault)) {
    case ERROR_FORMAT:
        g_propagate_prefixed_error(error, fault, "%s is damaged: ", copy->path);
        return COPY_DAMAGED;
    case ERROR_IO:
        g_propagate_prefixed_error(error, fault, "cannot read %s: ", copy->path);
        return COPY_UNREADABLE;
    default:
        g_propagate_prefixed_error(error, fault, "%s: ", copy->path);
        return COPY_REFUSED;
    }
}

static bool migrate(struct copy *copy, GError **error)
{
    return schema_is_current(copy->version) ||
           (sql_script(copy->database, "BEGIN IMMEDIATE", error) &&
            schema_migrate(copy->database, &copy->version, error) &&
            seal_renew(&copy->seal, copy->database, error) && sql_script(copy->database, "COMMIT", error));
}

bool copy_create(struct copy *copy, GError **error)
{
    *copy = (struct copy){0};
    return connect_to(copy, ":memory:", error) && migrate(copy, error);
}

bool copy_activate(struct copy *copy, GError **error)
{
    sqlite3_db_config(copy->database, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
    /* By default a journal grows to 4 MB, however small the state. The size leaves room for the commit that
     * passes the count of pages, so that the file is not cut and grown again each time. */
    if (sql_script(copy->database,
                   "PRAGMA synchronous = EXTRA; PRAGMA journal_mode = WAL;"
                   "PRAGMA wal_autocheckpoint = 48; PRAGMA journal_size_limit = 262144",
                   error) &&
        migrate(copy, error) && seal_follow(copy->database, error))
        return true;
    g_prefix_error(error, "%s: ", copy->path);
    return false;
}

static bool fill(const struct copy *source, const char *path, GError **error)
{
    /* It holds account keys, and SQLite gives its journal the mode of the database. */
    int descriptor = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (descriptor < 0)
        return error_system(error, "cannot write %s", path);
    close(descriptor);
    struct copy target = {0};
    bool filled = connect_to(&target, path, error) &&
                  sql_script(target.database, "PRAGMA journal_mode = OFF; PRAGMA synchronous = FULL", error);
    if (filled) {
        sqlite3_backup *backup = sqlite3_backup_init(target.database, "main", source->database, "main");
        int status = backup ? sqlite3_backup_step(backup, -1) : SQLITE_ERROR;
        sqlite3_backup_finish(backup);
        filled = status == SQLITE_DONE || sql_fail(target.database, error);
    }
    if (!filled)
        g_prefix_error(error, "cannot write %s: ", path);
    copy_close(&target);
    return filled;
}

/* The old file's journal would be played into the new one. */
static bool remove_journals(const char *path, GError **error)
{
    static const char *const suffixes[] = {"-wal", "-shm", "-journal"};
    bool removed = false;
    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
        g_autofree char *journal = g_strconcat(path, suffixes[i], NULL);
        if (unlink(journal) == 0)
            removed = true;
        else if (errno != ENOENT)
            return error_system(error, "cannot remove %s", journal);
    }
    return !removed || file_sync_name(path, error);
}

bool copy_write(const struct copy *source, const char *path, GError **error)
{
    g_autofree char *temporary = g_strconcat(path, FILE_TEMPORARY, NULL);
    unlink(temporary);
    if (fill(source, temporary, error) && remove_journals(path, error) && file_rename(temporary, path, error))
        return true;
    unlink(temporary);
    return false;
}
