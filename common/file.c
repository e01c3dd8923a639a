#include "common/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/error.h"

static bool read_to_end(int descriptor, const char *path, size_t limit, GString *data, GError **error)
{
    struct stat status;
    bool too_large = fstat(descriptor, &status) == 0 && (size_t)status.st_size > limit;
    for (;;) {
        char piece[1 << 16];
        ssize_t got = TEMP_FAILURE_RETRY(read(descriptor, piece, sizeof piece));
        if (got <= 0)
            return got == 0 || error_system(error, "cannot read %s", path);
        if (too_large || (size_t)got > limit - data->len)
            return error_set(error, ERROR_VALUE, "%s: larger than the limit of %zu bytes", path, limit);
        g_string_append_len(data, piece, got);
    }
}

GBytes *file_read(const char *path, size_t limit, GError **error)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) {
        error_system(error, "cannot read %s", path);
        return NULL;
    }
    g_autoptr(GString) data = g_string_new(NULL);
    bool whole = read_to_end(descriptor, path, limit, data, error);
    close(descriptor);
    return whole ? g_string_free_to_bytes(g_steal_pointer(&data)) : NULL;
}

bool file_write_all(int descriptor, const char *data, size_t size)
{
    while (size > 0) {
        ssize_t written = TEMP_FAILURE_RETRY(write(descriptor, data, size));
        if (written < 0)
            return false;
        data += written;
        size -= (size_t)written;
    }
    return true;
}

bool file_write(const char *path, const void *data, size_t size, mode_t mode, GError **error)
{
    g_autofree char *temporary = g_strconcat(path, FILE_TEMPORARY, NULL);
    unlink(temporary); /* a leftover may be a link, or have another mode */
    int descriptor = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (descriptor < 0)
        return error_writing(error, "cannot write %s", path);
    /* Once the file could be made, any failure is the disk's. */
    bool written = (file_write_all(descriptor, data, size) && fsync(descriptor) == 0) ||
                   error_set(error, ERROR_STORAGE, "cannot write %s: %s", path, g_strerror(errno));
    close(descriptor);
    if (written && file_rename(temporary, path, error))
        return true;
    unlink(temporary);
    return false;
}

bool file_rename(const char *from, const char *to, GError **error)
{
    return (rename(from, to) == 0 || error_writing(error, "cannot rename %s to %s", from, to)) &&
           file_sync_name(to, error);
}

bool file_make_folder(const char *path, mode_t mode)
{
    static GRecMutex making; /* or a thread could build on a parent that another has yet to sync */
    g_autoptr(GRecMutexLocker) held G_GNUC_UNUSED = g_rec_mutex_locker_new(&making);
    g_autofree char *name = g_canonicalize_filename(path, NULL), *parent = g_path_get_dirname(name);
    if (g_file_test(path, G_FILE_TEST_IS_DIR)) {
        file_sync_name(name, NULL); /* its maker may have been killed first */
        return true;
    }
    return (access(parent, F_OK) == 0 || errno != ENOENT || file_make_folder(parent, mode)) &&
           g_mkdir_with_parents(path, (int)mode) == 0 && file_sync_name(name, NULL);
}

bool file_sync_name(const char *path, GError **error)
{
    g_autofree char *folder = g_path_get_dirname(path);
    int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0)
        return true; /* a folder that may be written but not read cannot be synced */
    bool synced = fsync(descriptor) == 0 || errno == EINVAL || error_writing(error, "cannot sync %s", folder);
    close(descriptor);
    return synced;
}

static int by_path(const void *a, const void *b)
{
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

GPtrArray *file_list(const char *folder, bool (*wanted)(const char *name), GError **error)
{
    g_autoptr(GDir) dir = g_dir_open(folder, 0, error);
    if (!dir)
        return NULL;
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    for (const char *name; (name = g_dir_read_name(dir));)
        if (name[0] != '.' && wanted(name))
            g_ptr_array_add(paths, g_build_filename(folder, name, NULL));
    g_ptr_array_sort(paths, by_path);
    return paths;
}

char *file_beside_program(const char *relative)
{
    g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *folder = g_path_get_dirname(program ? program : program_invocation_name);
    return g_build_filename(folder, relative, NULL);
}
