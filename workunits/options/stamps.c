/* A stamp is a checksum, a letter and another checksum. If the first, of the file's status, is the same,
 * nothing has touched it. Otherwise the second decides: that of its content, so that a file may be touched or
 * copied back. Where a submission was too large to read, that of its outline stands in: its real path, size
 * and time of change. */
#include "workunits/options/stamps.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "common/error.h"
#include "workunits/options/names.h"

#define READ_LIMIT ((off_t)256 << 20)
#define SUM_LENGTH 8
#define CONTENT 'c'
#define OUTLINE 'o'

struct stamper {
    GHashTable *taken; /* paths to their stamps */
    off_t unread;      /* of READ_LIMIT */
};

struct stamper *stamper_new(void)
{
    struct stamper *stamper = g_new(struct stamper, 1);
    *stamper = (struct stamper){g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free), READ_LIMIT};
    return stamper;
}

void stamper_free(struct stamper *stamper)
{
    g_hash_table_unref(stamper->taken);
    g_free(stamper);
}

/* NULL unless it is a regular file. */
static char *sum_status(const char *path, struct stat *status)
{
    if (!path || stat(path, status) != 0 || !S_ISREG(status->st_mode))
        return NULL;
    const int64_t facts[] = {status->st_size,         status->st_mtim.tv_sec, status->st_mtim.tv_nsec,
                             (int64_t)status->st_ino, status->st_ctim.tv_sec, status->st_ctim.tv_nsec};
    return g_strdup_printf("%08lx", crc32(0, (const Bytef *)facts, sizeof facts));
}

static char *sum_outline(const char *path, const struct stat *status)
{
    g_autofree char *real = realpath(path, NULL);
    const int64_t facts[] = {status->st_size, status->st_mtim.tv_sec, status->st_mtim.tv_nsec};
    uLong sum = real ? crc32_z(0, (const Bytef *)real, strlen(real)) : 0;
    return g_strdup_printf("%c%08lx", OUTLINE, crc32(sum, (const Bytef *)facts, sizeof facts));
}

/* NULL if it cannot be read. */
static char *sum_content(const char *path)
{
    int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0)
        return NULL;
    uLong sum = 0;
    Bytef piece[1 << 16];
    ssize_t got;
    while ((got = TEMP_FAILURE_RETRY(read(descriptor, piece, sizeof piece))) > 0)
        sum = crc32(sum, piece, (uInt)got);
    close(descriptor);
    return got == 0 ? g_strdup_printf("%c%08lx", CONTENT, sum) : NULL;
}

static const char *stamp_of(struct stamper *stamper, const char *path)
{
    char *stamp = path ? g_hash_table_lookup(stamper->taken, path) : NULL;
    struct stat status;
    g_autofree char *first = stamp ? NULL : sum_status(path, &status);
    if (!first)
        return stamp;
    g_autofree char *second = status.st_size <= stamper->unread ? sum_content(path) : NULL;
    if (second)
        stamper->unread -= status.st_size;
    else
        second = sum_outline(path, &status);
    stamp = g_strconcat(first, second, NULL);
    g_hash_table_insert(stamper->taken, g_strdup(path), stamp);
    return stamp;
}

json_t *stamps_take(struct stamper *stamper, const char *series, const char *bank, const char *zap_list,
                    const char *known)
{
    g_autofree char *inf = names_find_inf(NULL, series);
    const char *paths[] = {bank, zap_list, inf, series, known};
    json_t *stamps = json_array();
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        const char *stamp = stamp_of(stamper, paths[i]);
        json_array_append_new(stamps, stamp ? json_string(stamp) : json_null());
    }
    return stamps;
}

static bool has_changed(const char *path, const char *stamp)
{
    struct stat status;
    g_autofree char *first = stamp && strlen(stamp) > SUM_LENGTH ? sum_status(path, &status) : NULL;
    if (!first || g_str_has_prefix(stamp, first))
        return false;
    bool by_content = stamp[SUM_LENGTH] == CONTENT;
    if (by_content && status.st_size > READ_LIMIT)
        return true;
    g_autofree char *second = by_content ? sum_content(path) : sum_outline(path, &status);
    return second && !g_str_equal(second, stamp + SUM_LENGTH);
}

bool stamps_check(const json_t *stamps, const struct options *options, GError **error)
{
    const char *series = options->inputs->pdata[0];
    g_autofree char *inf = stamps ? names_find_inf(NULL, series) : NULL;
    const char *paths[] = {options->bank, options->zap_list, inf, series, options->known};
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++)
        if (has_changed(paths[i], json_string_value(json_array_get(stamps, i))))
            return error_set(error, ERROR_IO,
                             "%s has changed since it was submitted; a retry searches it as it is now",
                             paths[i]);
    return true;
}
