#include "client/store/copies.h"

#include <stdio.h>
#include <unistd.h>

#include "client/base/state_dir.h"
#include "client/store/copy.h"
#include "client/store/sql.h"
#include "common/clock.h"
#include "common/error.h"
#include "common/file.h"
#include "common/log.h"

/* So that silent damage is mended before the other copy has some too. */
#define RECHECK_S 86400

/* Two numbers must never go back: a server takes a lower rpc_seqno for a copied installation, and a task's id
 * names its files. The accounts' copy has each rounded up, and is written anew before that is passed. */
#define SEQNO_CEILING "coalesce(json_extract(data, '$.rpc_seqno'), 0) / 1000 * 1000 + 999"
#define ID_CEILING                                                                                           \
    "(SELECT coalesce(max(seq), 0) / 100000 * 100000 + 99999 FROM sqlite_sequence WHERE name = 'tasks')"

/* Changes whenever the accounts' copy is due. */
#define ESSENCE                                                                                              \
    "SELECT url, json_extract(data, '$.key', '$.hostid', '$.builtin', '$.code_sign_key', '$.suspended',"     \
    " '$.no_new_work', '$.detaching', '$.managed', '$.leaving'), " SEQNO_CEILING " FROM projects"            \
    " UNION ALL SELECT name, data, 0 FROM choices UNION ALL SELECT '', '', " ID_CEILING " ORDER BY 1"

enum { DATABASE, MIRROR, ACCOUNTS, COPIES };

struct copies {
    struct copy files[COPIES]; /* the first two are both open, or neither */
    int64_t settled;           /* the seals' count of writes after the last whole commit */
    json_t *essence;           /* of the accounts' copy, or NULL */
    double checked_at;
};

static void close_all(struct copies *copies)
{
    for (int i = 0; i < COPIES; i++)
        copy_close(&copies->files[i]);
}

static bool transfer(sqlite3 *from, const char *select, sqlite3 *to, const char *insert, GError **error)
{
    json_auto_t *rows = sql_run(from, select, NULL, error);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_auto_t *none = sql_run(to, insert, json_array_get(rows, i), error);
        if (!none)
            return false;
    }
    return rows != NULL;
}

static bool write_accounts(struct copies *copies, GError **error)
{
    sqlite3 *from = copies->files[DATABASE].database;
    struct copy part;
    bool written =
        copy_create(&part, error) &&
        transfer(from,
                 "SELECT url, name, kind, json_set(data, '$.rpc_seqno', " SEQNO_CEILING ") FROM projects"
                 " ORDER BY rowid",
                 part.database, "INSERT OR REPLACE INTO projects VALUES (?, ?, ?, ?)", error) &&
        transfer(from, "SELECT name, data FROM choices", part.database, "INSERT INTO choices VALUES (?, ?)",
                 error) &&
        transfer(from, "SELECT " ID_CEILING, part.database, "INSERT INTO sqlite_sequence VALUES ('tasks', ?)",
                 error) &&
        seal_renew(&part.seal, part.database, error) &&
        copy_write(&part, copies->files[ACCOUNTS].path, error);
    copy_close(&part);
    return written;
}

static bool update_accounts(struct copies *copies, GError **error)
{
    json_auto_t *essence = sql_run(copies->files[DATABASE].database, ESSENCE, NULL, error);
    if (!essence || (!json_equal(essence, copies->essence) && !write_accounts(copies, error)))
        return false;
    json_decref(copies->essence);
    copies->essence = json_incref(essence);
    return true;
}

static bool replace(struct copy *copy, const struct copy *source, GError **error)
{
    copy_close(copy);
    return copy_write(source, copy->path, error) && copy_examine(copy, false, error) == COPY_GOOD;
}

/* Neither the database nor its mirror is of use. */
static bool start_over(struct copies *copies, const char *damage, GError **error)
{
    struct copy *files = copies->files;
    if (files[ACCOUNTS].database) {
        log_error("%s and its mirror are both lost. The accounts and settings are restored from %s; projects "
                  "may resend their tasks, but local ones must be submitted again",
                  files[DATABASE].path, files[ACCOUNTS].path);
        g_autofree char *aside = g_strconcat(files[DATABASE].path, ".damaged", NULL);
        rename(files[DATABASE].path, aside); /* for whoever wants to salvage more */
        return replace(&files[DATABASE], &files[ACCOUNTS], error);
    }
    if (damage)
        return error_set(error, ERROR_FORMAT, "%s, and no copy is whole; move the folder away to start anew",
                         damage);
    struct copy fresh;
    bool made = copy_create(&fresh, error) && replace(&files[DATABASE], &fresh, error);
    copy_close(&fresh);
    return made;
}

/* One may be behind the other by the commit that a crash cut short, or by a damaged journal. */
static bool reconcile(struct copies *copies, GError *const faults[COPIES], GError **error)
{
    struct copy *best = &copies->files[DATABASE], *other = &copies->files[MIRROR];
    if (other->database && (!best->database || other->seal.writes > best->seal.writes)) {
        best = &copies->files[MIRROR];
        other = &copies->files[DATABASE];
    }
    const char *damage = NULL;
    for (int i = COPIES; i-- > 0;) {
        damage = faults[i] ? faults[i]->message : damage;
        if (faults[i] && best->database)
            log_warning("%s; restoring it from %s", damage, best->path);
    }
    if ((!best->database && !start_over(copies, damage, error)) || !copy_activate(best, error))
        return false;
    bool same =
        other->database && other->seal.writes == best->seal.writes && other->seal.sum == best->seal.sum;
    return (same || replace(other, best, error)) && copy_activate(other, error);
}

static void remove_unfinished(const struct copies *copies)
{
    for (int i = 0; i < COPIES; i++) {
        g_autofree char *temporary = g_strconcat(copies->files[i].path, FILE_TEMPORARY, NULL);
        unlink(temporary);
    }
}

/* A file that cannot be read may yet be whole, so it gives way only to one that holds everything. */
static bool examine_all(struct copies *copies, bool thorough, GError *faults[COPIES], GError **error)
{
    int obstacle = COPIES;
    for (int i = 0; i < COPIES; i++) {
        enum copy_verdict verdict = copy_examine(&copies->files[i], thorough, &faults[i]);
        if (verdict == COPY_REFUSED) {
            g_propagate_error(error, g_steal_pointer(&faults[i]));
            return false;
        }
        if (verdict == COPY_UNREADABLE)
            obstacle = MIN(obstacle, i);
    }
    if (obstacle == COPIES || copies->files[DATABASE].database || copies->files[MIRROR].database)
        return true;
    g_propagate_error(error, g_steal_pointer(&faults[obstacle]));
    return false;
}

static bool open_all(struct copies *copies, bool thorough, GError **error)
{
    close_all(copies);
    GError *faults[COPIES] = {NULL};
    bool good = examine_all(copies, thorough, faults, error) && reconcile(copies, faults, error);
    g_clear_pointer(&copies->essence, json_decref);
    if (good && copies->files[ACCOUNTS].database)
        copies->essence = sql_run(copies->files[ACCOUNTS].database, ESSENCE, NULL, NULL);
    copy_close(&copies->files[ACCOUNTS]);
    for (int i = 0; i < COPIES; i++)
        g_clear_error(&faults[i]);
    if (!good || !update_accounts(copies, error)) {
        close_all(copies);
        return false;
    }
    remove_unfinished(copies);
    copies->settled = MIN(copies->settled, copies->files[DATABASE].seal.writes);
    copies->checked_at = clock_now();
    return true;
}

struct copies *copies_open(const char *path, bool thorough, GError **error)
{
    struct copies *copies = g_new0(struct copies, 1);
    g_autofree char *folder = g_path_get_dirname(path);
    copies->files[DATABASE].path = g_strdup(path);
    copies->files[MIRROR].path = g_build_filename(folder, STATE_MIRROR, NULL);
    copies->files[ACCOUNTS].path = g_build_filename(folder, STATE_ACCOUNTS, NULL);
    copies->settled = G_MAXINT64;
    if (!open_all(copies, thorough, error))
        g_clear_pointer(&copies, copies_close);
    return copies;
}

void copies_close(struct copies *copies)
{
    close_all(copies);
    for (int i = 0; i < COPIES; i++)
        g_free(copies->files[i].path);
    json_decref(copies->essence);
    g_free(copies);
}

static bool commit_to(struct copy *copy, const struct statement *statements, size_t count, GError **error)
{
    struct seal before = copy->seal;
    bool good = sql_script(copy->database, "BEGIN IMMEDIATE", error);
    for (size_t i = 0; good && i < count; i++) {
        json_auto_t *rows = sql_run(copy->database, statements[i].sql, statements[i].values, error);
        good = rows != NULL;
    }
    copy->seal.writes += (int64_t)count;
    if (good && seal_store(&copy->seal, copy->database, error) && sql_script(copy->database, "COMMIT", error))
        return true;
    sql_script(copy->database, "ROLLBACK", NULL);
    copy->seal = before;
    g_prefix_error(error, "cannot write %s: ", copy->path);
    return false;
}

/* Damage that shows while the files are in use is mended when they are next needed. */
static void note_failure(struct copies *copies, GError *fault, GError **error)
{
    if (error_kind(fault) != ERROR_STORAGE)
        close_all(copies);
    g_propagate_error(error, fault);
}

/* The room that they hold may be all that the next try lacks, and only a commit would free it otherwise. */
static void empty_journals(struct copies *copies)
{
    for (int i = DATABASE; i <= MIRROR && copies->files[i].database; i++)
        sqlite3_wal_checkpoint_v2(copies->files[i].database, "main", SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
}

static bool make_ready(struct copies *copies, GError **error)
{
    return (copies->files[DATABASE].database && clock_now() < copies->checked_at + RECHECK_S) ||
           open_all(copies, true, error);
}

bool copies_commit(struct copies *copies, const struct statement *statements, size_t count, GError **error)
{
    if (!count)
        return true;
    GError *fault = NULL;
    bool good = make_ready(copies, &fault);
    for (int i = DATABASE; good && i <= MIRROR; i++) {
        size_t taken = (size_t)(copies->files[i].seal.writes - copies->settled);
        good = taken >= count || commit_to(&copies->files[i], statements + taken, count - taken, &fault);
    }
    if (!good || !update_accounts(copies, &fault)) {
        note_failure(copies, fault, error);
        empty_journals(copies);
        return false;
    }
    copies->settled = copies->files[DATABASE].seal.writes;
    return true;
}

json_t *copies_query(struct copies *copies, const char *sql, const json_t *values, GError **error)
{
    if (!make_ready(copies, error))
        return NULL;
    GError *fault = NULL;
    json_t *rows = sql_run(copies->files[DATABASE].database, sql, values, &fault);
    if (!rows) {
        g_prefix_error(&fault, "%s: ", copies->files[DATABASE].path);
        note_failure(copies, fault, error);
    }
    return rows;
}
