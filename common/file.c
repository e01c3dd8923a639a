#include "common/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/error.h"

#define LOCK_TRIES 1000
#define LOCK_PAUSE_US 10000
#define LINK_DEPTH 40 /* Linux's */
#define FIRST_ROOM 4096

int file_open_plain(const char *path, int flags, struct stat *status)
{
    int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC | flags);
    if (descriptor < 0 || (fstat(descriptor, status) == 0 && S_ISREG(status->st_mode)))
        return descriptor;
    close(descriptor);
    errno = EINVAL;
    return -1;
}

static GBytes *read_to_end(int descriptor, const char *path, size_t limit, GError **error)
{
    struct stat status;
    size_t expected = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) ? (size_t)status.st_size : 0;
    g_autofree char *data = NULL;
    for (size_t size = 0, room = 0; MAX(size, expected) <= limit;) {
        if (size == room) {
            room = MAX(MAX(2 * room, expected + 1), FIRST_ROOM);
            char *grown = g_try_realloc(data, room);
            if (!grown) {
                error_memory(error, path, room);
                return NULL;
            }
            data = grown;
        }
        ssize_t got = TEMP_FAILURE_RETRY(read(descriptor, data + size, room - size));
        if (got < 0) {
            error_system(error, "cannot read %s", path);
            return NULL;
        }
        if (got == 0) {
            data[size] = '\0';
            return g_bytes_new_take(g_steal_pointer(&data), size);
        }
        size += (size_t)got;
    }
    error_set(error, ERROR_VALUE, "%s: larger than the limit of %zu bytes", path, limit);
    return NULL;
}

GBytes *file_read(const char *path, size_t limit, GError **error)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) {
        error_system(error, "cannot read %s", path);
        return NULL;
    }
    GBytes *bytes = read_to_end(descriptor, path, limit, error);
    close(descriptor);
    return bytes;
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

char *file_temporary(const char *path)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    if (strlen(name) + strlen(FILE_TEMPORARY) <= NAME_MAX)
        return g_strconcat(path, FILE_TEMPORARY, NULL);
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, name, -1);
    return g_strdup_printf("%.*s%s" FILE_TEMPORARY, (int)(name - path), path, digest);
}

bool file_check_absent(const char *path, GError **error)
{
    struct stat status;
    return lstat(path, &status) != 0 || error_set(error, ERROR_IO, "%s exists already", path);
}

static bool has_name(int descriptor, const char *path)
{
    struct stat opened, named;
    return fstat(descriptor, &opened) == 0 && lstat(path, &named) == 0 && opened.st_ino == named.st_ino;
}

/* A writer that is stopped, or a file system without locks, holds nobody up for long. */
static void lock_patiently(int descriptor)
{
    for (int tries = 0;
         flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK && tries < LOCK_TRIES; tries++)
        g_usleep(LOCK_PAUSE_US);
}

/* A leftover may be a link, or have another mode. A live writer's is locked until it has been renamed. */
static bool clear_temporary(const char *temporary)
{
    int descriptor = open(temporary, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0)
        return errno == ENOENT || unlink(temporary) == 0;
    lock_patiently(descriptor);
    bool cleared = !has_name(descriptor, temporary) || unlink(temporary) == 0;
    close(descriptor);
    return cleared;
}

/* Locked, so that two writers of one file take turns, and neither renames what the other has written. */
static int open_temporary(const char *temporary, mode_t mode)
{
    for (int tries = 0; tries < LOCK_TRIES; tries++) {
        int descriptor = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (descriptor < 0 && (errno != EEXIST || !clear_temporary(temporary)))
            return -1;
        if (descriptor < 0)
            continue;
        lock_patiently(descriptor);
        if (has_name(descriptor, temporary))
            return descriptor;
        close(descriptor);
    }
    errno = EBUSY;
    return -1;
}

static bool write_whole(const char *path, const void *data, size_t size, mode_t mode, bool replaces,
                        GError **error)
{
    g_autofree char *temporary = file_temporary(path);
    int descriptor = open_temporary(temporary, mode);
    if (descriptor < 0)
        return error_writing(error, "cannot write %s", path);
    /* Once the file could be made, any failure is the disk's. */
    bool written = (file_write_all(descriptor, data, size) && fsync(descriptor) == 0) ||
                   error_set(error, ERROR_STORAGE, "cannot write %s: %s", path, g_strerror(errno));
    written = written && (replaces || file_check_absent(path, error)) && file_rename(temporary, path, error);
    if (!written && has_name(descriptor, temporary))
        unlink(temporary);
    close(descriptor);
    return written;
}

bool file_write(const char *path, const void *data, size_t size, mode_t mode, GError **error)
{
    return write_whole(path, data, size, mode, true, error);
}

bool file_create(const char *path, const void *data, size_t size, mode_t mode, GError **error)
{
    return write_whole(path, data, size, mode, false, error);
}

char *file_follow_links(const char *path)
{
    char *end = g_strdup(path);
    /* Only where the kernel would follow them: it distrusts a stranger's link in a folder such as /tmp. */
    for (unsigned depth = 0; depth < LINK_DEPTH && (access(end, F_OK) == 0 || errno == ENOENT); depth++) {
        g_autofree char *folder = g_path_get_dirname(end), *target = g_file_read_link(end, NULL);
        if (!target)
            break;
        g_free(end);
        end = g_path_is_absolute(target) ? g_steal_pointer(&target) : g_build_filename(folder, target, NULL);
    }
    return end;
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
