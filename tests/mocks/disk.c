/* Preloaded, it is a disk under the folder DISK_ROOT that fills, turns read-only, stalls, and forgets what
 * was not synced. tests/system/support/disk.py drives it through the folder DISK_SHADOW, which holds:
 *
 *   control      a struct control, shared by all processes
 *   data-INODE   a file's content at its latest sync
 *   list-HASH    a folder's entries at its latest sync: lines of an inode, or 0 for a folder, and a name
 *   pin-INODE    a link to the file, so that its number is not used again
 *
 * With DISK_SEEKS set, each pread takes as long as on a busy hard disk.
 */
#undef _FORTIFY_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))
#define STALL (-1)

struct control {
    _Atomic int64_t steps;     /* syncs and renames so far */
    _Atomic int64_t fatal;     /* from this step on, whoever takes one is killed first; or 0 */
    _Atomic int64_t fault;     /* an errno for every write, STALL, or 0 */
    _Atomic int64_t remembers; /* whether syncs are noted */
};

static struct control *control;
static const char *root, *shadow, *seeks;

static int open_in_shadow(const char *name, int flags)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", shadow, name);
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, 0600);
}

__attribute__((constructor)) static void set_up(void)
{
    root = getenv("DISK_ROOT");
    shadow = getenv("DISK_SHADOW");
    seeks = getenv("DISK_SEEKS");
    int file = root && shadow ? open_in_shadow("control", O_RDWR) : -1;
    if (file < 0)
        return;
    control = mmap(NULL, sizeof *control, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
}

static bool is_ours(const char *path)
{
    char here[PATH_MAX];
    if (control && path[0] != '/')
        path = getcwd(here, sizeof here);
    return control && path && strncmp(path, root, strlen(root)) == 0;
}

static bool find_path(int file, char path[PATH_MAX])
{
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    ssize_t length = readlink(link, path, PATH_MAX - 1);
    path[length > 0 ? length : 0] = '\0';
    return path[0] == '/' && is_ours(path);
}

static bool refuses(const char *path, bool needs_room)
{
    if (!control || !control->fault || !is_ours(path))
        return false;
    while (control->fault == STALL)
        usleep(10000);
    int fault = (int)control->fault;
    if (fault == 0 || (fault != EROFS && !needs_room))
        return false;
    errno = fault;
    return true;
}

static bool refuses_file(int file)
{
    char path[PATH_MAX];
    return control && control->fault && find_path(file, path) && refuses(path, true);
}

static void take_step(void)
{
    int64_t step = ++control->steps, fatal = control->fatal;
    if (fatal && step >= fatal)
        raise(SIGKILL);
}

static void pin(int folder, const char *name, ino_t inode)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/pin-%ju", shadow, (uintmax_t)inode);
    linkat(folder, name, AT_FDCWD, path, 0);
}

static uint64_t hash(const char *text)
{
    uint64_t value = 0;
    for (; *text; text++)
        value = value * 1000003 + (unsigned char)*text;
    return value;
}

static void list_folder(const char *path, int out)
{
    DIR *dir = opendir(path);
    int folder = dir ? dirfd(dir) : -1;
    for (const struct dirent *entry; folder >= 0 && (entry = readdir(dir));) {
        struct stat status;
        if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..") ||
            fstatat(folder, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        if (S_ISREG(status.st_mode))
            pin(folder, entry->d_name, status.st_ino);
        if (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode))
            dprintf(out, "%ju %s\n", (uintmax_t)(S_ISDIR(status.st_mode) ? 0 : status.st_ino), entry->d_name);
    }
    if (dir)
        closedir(dir);
}

/* Closing a second descriptor would drop SQLite's locks, so one that can be read is used as it is. */
static void copy_file(int file, const char *path, int out)
{
    bool readable = (fcntl(file, F_GETFL) & O_ACCMODE) != O_WRONLY;
    int in = readable ? file : (int)syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    for (off_t offset = 0; sendfile(out, in, &offset, 1 << 30) > 0;)
        ;
    if (!readable)
        close(in);
}

static void remember(int file, const char *path)
{
    struct stat status;
    fstat(file, &status);
    char name[64];
    int folder = open_in_shadow(".", O_RDONLY);
    flock(folder, LOCK_EX);
    int out = open_in_shadow("next", O_WRONLY | O_CREAT | O_TRUNC);
    if (S_ISDIR(status.st_mode)) {
        list_folder(path, out);
        snprintf(name, sizeof name, "list-%ju", (uintmax_t)hash(path));
    } else {
        pin(AT_FDCWD, path, status.st_ino);
        copy_file(file, path, out);
        snprintf(name, sizeof name, "data-%ju", (uintmax_t)status.st_ino);
    }
    close(out);
    renameat(folder, "next", folder, name);
    flock(folder, LOCK_UN);
    close(folder);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved */

/* The real disk is never synced: no test outlives it. */
EXPORT int fsync(int file)
{
    char path[PATH_MAX];
    if (!find_path(file, path))
        return 0;
    if (refuses(path, false))
        return -1;
    take_step();
    if (control->remembers)
        remember(file, path);
    return 0;
}

EXPORT int fdatasync(int file)
{
    return fsync(file);
}

EXPORT int rename(const char *from, const char *to)
{
    if (refuses(to, false))
        return -1;
    if (is_ours(to))
        take_step();
    return renameat(AT_FDCWD, from, AT_FDCWD, to);
}

EXPORT int unlink(const char *path)
{
    return refuses(path, false) ? -1 : unlinkat(AT_FDCWD, path, 0);
}

EXPORT int mkdir(const char *path, mode_t mode)
{
    bool exists = faccessat(AT_FDCWD, path, F_OK, 0) == 0;
    return !exists && refuses(path, true) ? -1 : mkdirat(AT_FDCWD, path, mode);
}

EXPORT int access(const char *path, int mode)
{
    return mode & W_OK && refuses(path, false) ? -1 : faccessat(AT_FDCWD, path, mode, 0);
}

EXPORT int open(const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    if ((flags & O_ACCMODE) != O_RDONLY && refuses(path, false))
        return -1;
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

EXPORT int open64(const char *path, int flags, ...) __attribute__((alias("open")));

EXPORT ssize_t pread(int file, void *data, size_t size, off_t offset)
{
    char path[PATH_MAX];
    if (seeks && find_path(file, path))
        usleep(30000);
    return syscall(SYS_pread64, file, data, size, offset);
}

EXPORT ssize_t pread64(int file, void *data, size_t size, off64_t offset) __attribute__((alias("pread")));

EXPORT ssize_t write(int file, const void *data, size_t size)
{
    return refuses_file(file) ? -1 : syscall(SYS_write, file, data, size);
}

EXPORT ssize_t pwrite(int file, const void *data, size_t size, off_t offset)
{
    return refuses_file(file) ? -1 : syscall(SYS_pwrite64, file, data, size, offset);
}

EXPORT ssize_t pwrite64(int file, const void *data, size_t size, off64_t offset)
    __attribute__((alias("pwrite")));

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
