#include "client/keeper/moves.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const struct call {
    const char *name;
    bool links, has_folders, has_flags;
} CALLS[] = {
    {"rename"},     {"renameat", false, true},    {"renameat2", false, true, true},
    {"link", true}, {"linkat", true, true, true},
};

/* The call's first or second path, as we reach it; NULL if it cannot be read. */
static char *read_path(const struct caller *caller, const struct call *call, size_t which)
{
    const uint64_t *arguments = caller->arguments + which * (call->has_folders ? 2 : 1);
    char path[PATH_MAX];
    if (caller_read_text(caller, arguments[call->has_folders], path, sizeof path) != 0 || !*path)
        return NULL;
    return caller_translate(caller, call->has_folders ? (int)arguments[0] : AT_FDCWD, path);
}

/* What is checked is held open, so the application cannot swap it for something else. -1 if it lies outside.
 */
static int open_within(const struct territory *territory, const char *path, int flags)
{
    int descriptor = open(path, O_PATH | O_CLOEXEC | flags);
    if (descriptor < 0 || territory_holds(territory, descriptor))
        return descriptor;
    close(descriptor);
    return -1;
}

/* `*name` is the last part of the path, with any slashes that follow it. */
static int open_parent(const struct territory *territory, const char *path, const char **name)
{
    size_t end = strlen(path);
    while (end > 1 && path[end - 1] == '/')
        end--;
    *name = (const char *)memrchr(path, '/', end) + 1;
    g_autofree char *parent = g_strndup(path, (size_t)(*name - path));
    return **name == '/' ? -1 : open_within(territory, parent, O_DIRECTORY);
}

static bool move(const struct territory *territory, const struct caller *caller, const struct call *call,
                 int *failure)
{
    g_autofree char *from = read_path(caller, call, 0), *to = read_path(caller, call, 1);
    if (!from || !to)
        return false;
    unsigned flags = call->has_flags ? (unsigned)caller->arguments[4] : 0;
    const char *old_name = NULL, *new_name = NULL;
    int source = call->links ? open_within(territory, from, flags & AT_SYMLINK_FOLLOW ? 0 : O_NOFOLLOW)
                             : open_parent(territory, from, &old_name);
    if (source < 0)
        return false;
    int target = open_parent(territory, to, &new_name);
    if (target >= 0) {
        g_autofree char *held = g_strdup_printf("/proc/self/fd/%d", source);
        int result = call->links ? linkat(AT_FDCWD, held, target, new_name, AT_SYMLINK_FOLLOW)
                                 : renameat2(source, old_name, target, new_name, flags);
        *failure = result == 0 ? 0 : errno;
        close(target);
    }
    close(source);
    return target >= 0;
}

bool moves_make(const struct territory *territory, const struct caller *caller, int *failure)
{
    for (const struct call *call = CALLS; call < CALLS + G_N_ELEMENTS(CALLS); call++)
        if (g_str_equal(caller->call, call->name))
            return move(territory, caller, call, failure);
    return false;
}
