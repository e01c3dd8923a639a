/* Compiled programs on disk. An entry starts with the digest of the rest, since drivers crash on damaged
 * code. */

#include <string.h>

#include "backends/opencl/context.h"
#include "common/file.h"

#define DIGEST_SIZE 32
#define ENTRY_LIMIT (256U << 20)

static char *entry_path(const struct gpu *gpu, const char *key)
{
    g_autofree char *whole = g_strconcat(gpu->identity, "\n", key, NULL);
    g_autofree char *name = g_compute_checksum_for_string(G_CHECKSUM_SHA256, whole, -1);
    return g_build_filename(gpu->cache_dir, "opencl", name, NULL);
}

GBytes *cache_load(const struct gpu *gpu, const char *key)
{
    if (!gpu->cache_dir)
        return NULL;
    g_autofree char *path = entry_path(gpu, key);
    g_autoptr(GBytes) entry = file_read(path, ENTRY_LIMIT, NULL);
    if (!entry || g_bytes_get_size(entry) <= DIGEST_SIZE)
        return NULL;
    g_autoptr(GBytes) code =
        g_bytes_new_from_bytes(entry, DIGEST_SIZE, g_bytes_get_size(entry) - DIGEST_SIZE);
    g_autofree char *digest = g_compute_checksum_for_bytes(G_CHECKSUM_MD5, code);
    return memcmp(digest, g_bytes_get_data(entry, NULL), DIGEST_SIZE) == 0 ? g_steal_pointer(&code) : NULL;
}

/* A cache that cannot be written only costs time, so failures pass in silence. */
void cache_store(const struct gpu *gpu, const char *key, const void *code, size_t size)
{
    if (!gpu->cache_dir)
        return;
    g_autofree char *path = entry_path(gpu, key);
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *digest = g_compute_checksum_for_data(G_CHECKSUM_MD5, code, size);
    g_autoptr(GString) entry = g_string_append_len(g_string_new(digest), code, (gssize)size);
    g_mkdir_with_parents(folder, 0700);
    file_write(path, entry->str, entry->len, 0666, NULL);
}
