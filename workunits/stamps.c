/* A stamp is a string of three checksums. If the first, of the file's status, is the same, nothing has
 * touched it. Otherwise the last decides: that of its content, so that a file may be touched or copied back.
 * Where a submission was too large to read, the second stands in: that of its real path, size and time of
 * change. */
#include "workunits/stamps.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "common/error.h"
#include "workunits/names.h"

#define READ_LIMIT ((off_t)256 << 20)
#define SUM_LENGTH 8
enum { STATUS = 0, OUTLINE = SUM_LENGTH, CONTENT = 2 * SUM_LENGTH };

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

/* The first two checksums, or NULL unless it is a regular file. */
static char *sum_status(const char *path, off_t *size)
{
    struct stat status;
    char real[PATH_MAX];
    if (!path || !realpath(path, real) || stat(real, &status) != 0 || !S_ISREG(status.st_mode))
        return NULL;
    *size = status.st_size;
    const int64_t outer[] = {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
    const int64_t inner[] = {(int64_t)status.st_ino, status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
    uLong outline = crc32(crc32_z(0, (const Bytef *)real, strlen(real)), (const Bytef *)outer, sizeof outer);
    return g_strdup_printf("%08lx%08lx", crc32(outline, (const Bytef *)inner, sizeof inner), outline);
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
    return got == 0 ? g_strdup_printf("%08lx", sum) : NULL;
}

static const char *stamp_of(struct stamper *stamper, const char *path)
{
    char *stamp = path ? g_hash_table_lookup(stamper->taken, path) : NULL;
    off_t size = 0;
    g_autofree char *status = stamp ? NULL : sum_status(path, &size);
    if (!status)
        return stamp;
    g_autofree char *content = size <= stamper->unread ? sum_content(path) : NULL;
    stamper->unread -= content ? size : 0;
    stamp = g_strconcat(status, content, NULL);
    g_hash_table_insert(stamper->taken, g_strdup(path), stamp);
    return stamp;
}

json_t *stamps_take(struct stamper *stamper, const char *series, const char *bank, const char *zap_list)
{
    g_autofree char *inf = names_find_inf(NULL, series);
    const char *paths[] = {bank, zap_list, inf, series};
    json_t *stamps = json_array();
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        const char *stamp = stamp_of(stamper, paths[i]);
        json_array_append_new(stamps, stamp ? json_string(stamp) : json_null());
    }
    return stamps;
}

static bool has_changed(const char *path, const char *stamp)
{
    off_t size = 0;
    g_autofree char *now = stamp && strlen(stamp) >= CONTENT ? sum_status(path, &size) : NULL;
    if (!now || memcmp(now + STATUS, stamp + STATUS, SUM_LENGTH) == 0)
        return false;
    if (!stamp[CONTENT])
        return !g_str_equal(now + OUTLINE, stamp + OUTLINE);
    if (size > READ_LIMIT)
        return true;
    g_autofree char *content = sum_content(path);
    return content && !g_str_equal(content, stamp + CONTENT);
}

bool stamps_check(const json_t *stamps, const struct options *options, GError **error)
{
    const char *series = options->inputs->pdata[0];
    g_autofree char *inf = stamps ? names_find_inf(NULL, series) : NULL;
    const char *paths[] = {options->bank, options->zap_list, inf, series};
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++)
        if (has_changed(paths[i], json_string_value(json_array_get(stamps, i))))
            return error_set(error, ERROR_IO,
                             "%s has changed since it was submitted; a retry searches it as it is now",
                             paths[i]);
    return true;
}
