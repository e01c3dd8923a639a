#include "client/keeper/attributes.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

/* How a call's first arguments name the file. */
enum naming { PATH, LINK, DESCRIPTOR, FOLDER_AND_PATH };

/* What the arguments after those hold. On 32-bit systems OWNER has 16 bits, and times have 32 but for the
 * last. */
enum change {
    MODE,
    OWNER,
    WIDE_OWNER,
    XATTR,
    NO_XATTR,
    SECONDS,
    MICROSECONDS,
    NANOSECONDS,
    WIDE_NANOSECONDS
};

static const struct call {
    const char *name;
    enum naming naming;
    enum change change;
    int flags_at; /* the argument that holds AT_ flags, or 0 */
} CALLS[] = {
    {"chmod", PATH, MODE},
    {"fchmod", DESCRIPTOR, MODE},
    {"fchmodat", FOLDER_AND_PATH, MODE},
    {"chown", PATH, OWNER},
    {"lchown", LINK, OWNER},
    {"fchown", DESCRIPTOR, OWNER},
    {"chown32", PATH, WIDE_OWNER},
    {"lchown32", LINK, WIDE_OWNER},
    {"fchown32", DESCRIPTOR, WIDE_OWNER},
    {"fchownat", FOLDER_AND_PATH, WIDE_OWNER, 4},
    {"setxattr", PATH, XATTR}, /* an access list sets the mode too */
    {"lsetxattr", LINK, XATTR},
    {"fsetxattr", DESCRIPTOR, XATTR},
    {"removexattr", PATH, NO_XATTR},
    {"lremovexattr", LINK, NO_XATTR},
    {"fremovexattr", DESCRIPTOR, NO_XATTR},
    {"utime", PATH, SECONDS},
    {"utimes", PATH, MICROSECONDS},
    {"futimesat", FOLDER_AND_PATH, MICROSECONDS},
    {"utimensat", FOLDER_AND_PATH, NANOSECONDS, 3},
    {"utimensat_time64", FOLDER_AND_PATH, WIDE_NANOSECONDS, 3},
};

/* `link` names `target` in /proc/self/fd. What has no name, such as a pipe, is the application's own. Scripts
 * touch /dev/null in place of a log. */
static bool may_change(const struct territory *territory, int target, const char *link, enum change change)
{
    g_autofree char *real = g_file_read_link(link, NULL);
    struct stat status;
    if (!real || fstat(target, &status) != 0)
        return false;
    bool deleted = status.st_nlink == 0 && g_str_has_suffix(real, " (deleted)");
    return deleted || (change >= SECONDS && g_str_equal(real, "/dev/null")) || !g_path_is_absolute(real) ||
           territory_holds(territory, target);
}

/* Returns a descriptor, so that the file which is checked is the one which is changed; or minus the errno. */
static int open_target(const struct caller *caller, const struct call *call)
{
    bool has_folder = call->naming >= DESCRIPTOR;
    int folder = has_folder ? (int)caller->arguments[0] : AT_FDCWD;
    int flags = call->flags_at ? (int)caller->arguments[call->flags_at] : 0;
    uint64_t address = caller->arguments[has_folder];
    char path[PATH_MAX] = "";
    if (call->naming == DESCRIPTOR || (has_folder && !address && call->change >= SECONDS)) {
        if (folder < 0)
            return -EBADF;
    } else {
        int failure = caller_read_text(caller, address, path, sizeof path);
        if (failure)
            return -failure;
        if (!*path && !(flags & AT_EMPTY_PATH))
            return -ENOENT;
    }
    bool follow = !*path || (call->naming != LINK && !(flags & AT_SYMLINK_NOFOLLOW));
    g_autofree char *ours = caller_translate(caller, folder, path);
    int target = open(ours, O_PATH | O_CLOEXEC | (follow ? 0 : O_NOFOLLOW));
    if (target < 0)
        return *path ? -errno : -EBADF;
    return target;
}

static int change_times(const struct caller *caller, enum change change, uint64_t address, const char *link)
{
    if (!address)
        return utimensat(AT_FDCWD, link, NULL, 0) == 0 ? 0 : errno;
    union {
        int32_t narrow[4];
        int64_t wide[4];
    } words;
    bool narrow = caller->narrow && change != WIDE_NANOSECONDS;
    size_t each = change == SECONDS ? 1 : 2, size = 2 * each * (narrow ? sizeof(int32_t) : sizeof(int64_t));
    if (!caller_read(caller, address, &words, size))
        return EFAULT;
    struct timespec times[2] = {0};
    for (size_t i = 0; i < 2; i++) {
        times[i].tv_sec = narrow ? words.narrow[i * each] : words.wide[i * each];
        if (change == SECONDS)
            continue;
        /* The upper half of a fraction is padding in a 32-bit program, and 0 in any valid time. */
        int32_t fraction = narrow ? words.narrow[2 * i + 1] : (int32_t)words.wide[2 * i + 1];
        times[i].tv_nsec = change == MICROSECONDS ? 1000L * fraction : fraction;
    }
    return utimensat(AT_FDCWD, link, times, 0) == 0 ? 0 : errno;
}

/* `values` are the name's address and, to set it, the value's address, its size and the flags. */
static int change_xattr(const struct caller *caller, enum change change, const uint64_t *values,
                        const char *link)
{
    char name[XATTR_NAME_MAX + 1];
    int failure = caller_read_text(caller, values[0], name, sizeof name);
    if (failure)
        return failure == ENAMETOOLONG ? ERANGE : failure;
    if (change == NO_XATTR)
        return removexattr(link, name) == 0 ? 0 : errno;
    size_t size = values[2];
    if (size > XATTR_SIZE_MAX)
        return E2BIG;
    g_autofree char *value = g_malloc(size);
    if (size > 0 && !caller_read(caller, values[1], value, size))
        return EFAULT;
    return setxattr(link, name, value, size, (int)values[3]) == 0 ? 0 : errno;
}

static uint32_t identity(const struct caller *caller, enum change change, uint64_t argument)
{
    if (!caller->narrow || change == WIDE_OWNER)
        return (uint32_t)argument;
    return (uint16_t)argument == UINT16_MAX ? UINT32_MAX : (uint16_t)argument;
}

static int apply(const struct caller *caller, const struct call *call, const char *link)
{
    const uint64_t *values = caller->arguments + (call->naming == FOLDER_AND_PATH ? 2 : 1);
    if (call->change >= SECONDS)
        return change_times(caller, call->change, values[0], link);
    if (call->change >= XATTR)
        return change_xattr(caller, call->change, values, link);
    int result = call->change == MODE ? chmod(link, (mode_t)values[0])
                                      : chown(link, identity(caller, call->change, values[0]),
                                              identity(caller, call->change, values[1]));
    return result == 0 ? 0 : errno;
}

const char *attributes_call_name(size_t index)
{
    return index < G_N_ELEMENTS(CALLS) ? CALLS[index].name : NULL;
}

static int check_and_apply(const struct territory *territory, const struct caller *caller,
                           const struct call *call)
{
    int target = open_target(caller, call);
    if (target < 0)
        return -target;
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", target);
    int failure = may_change(territory, target, link, call->change) ? apply(caller, call, link) : EPERM;
    close(target);
    return failure;
}

bool attributes_change(const struct territory *territory, const struct caller *caller, int *failure)
{
    for (const struct call *call = CALLS; call < CALLS + G_N_ELEMENTS(CALLS); call++) {
        if (g_str_equal(caller->call, call->name)) {
            *failure = check_and_apply(territory, caller, call);
            return true;
        }
    }
    return false;
}
