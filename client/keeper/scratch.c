#include "client/keeper/scratch.h"

#include <fcntl.h>
#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "client/keeper/folder.h"

static const struct place {
    const char *real, *own;
} PLACES[] = {{"/tmp", FOLDER_TEMPORARY}, {"/var/tmp", FOLDER_TEMPORARY}, {"/dev/shm", FOLDER_SCRATCH}};

/* Which arguments are paths. A socket's address is the second, and its size the third. */
enum { FIRST = 1, SECOND = 2, THIRD = 4, FOURTH = 8, ADDRESS = 1 << CALLER_ARGUMENTS };

static const struct call {
    const char *name;
    unsigned paths;
    unsigned flags_at; /* see scratch_call_name() */
} CALLS[] = {
    {"openat", SECOND},
    {"open", FIRST},
    {"openat2", SECOND},
    {"creat", FIRST},
    {"newfstatat", SECOND, 3},
    {"fstatat64", SECOND, 3},
    {"statx", SECOND, 2},
    {"stat", FIRST},
    {"stat64", FIRST},
    {"lstat", FIRST},
    {"lstat64", FIRST},
    {"statfs", FIRST},
    {"statfs64", FIRST},
    {"access", FIRST},
    {"faccessat", SECOND},
    {"faccessat2", SECOND},
    {"readlink", FIRST},
    {"readlinkat", SECOND},
    {"chdir", FIRST},
    {"execve", FIRST},
    {"execveat", SECOND},
    {"mkdir", FIRST},
    {"mkdirat", SECOND},
    {"mknod", FIRST},
    {"mknodat", SECOND},
    {"rmdir", FIRST},
    {"unlink", FIRST},
    {"unlinkat", SECOND},
    {"truncate", FIRST},
    {"truncate64", FIRST},
    {"rename", FIRST | SECOND},
    {"renameat", SECOND | FOURTH},
    {"renameat2", SECOND | FOURTH},
    {"link", FIRST | SECOND},
    {"linkat", SECOND | FOURTH},
    {"symlink", FIRST | SECOND},
    {"symlinkat", FIRST | THIRD},
    {"chmod", FIRST},
    {"fchmodat", SECOND},
    {"chown", FIRST},
    {"chown32", FIRST},
    {"lchown", FIRST},
    {"lchown32", FIRST},
    {"fchownat", SECOND},
    {"utime", FIRST},
    {"utimes", FIRST},
    {"futimesat", SECOND},
    {"utimensat", SECOND},
    {"utimensat_time64", SECOND},
    {"getxattr", FIRST},
    {"lgetxattr", FIRST},
    {"listxattr", FIRST},
    {"llistxattr", FIRST},
    {"setxattr", FIRST},
    {"lsetxattr", FIRST},
    {"removexattr", FIRST},
    {"lremovexattr", FIRST},
    {"inotify_add_watch", SECOND},
    {"bind", ADDRESS},
    {"connect", ADDRESS},
};

struct scratch {
    char *slot;
    GPtrArray *readable, *writable; /* as given and as real paths, each with a slash at its end */
};

const char *scratch_call_name(size_t index, unsigned *flags_at)
{
    if (index >= G_N_ELEMENTS(CALLS))
        return NULL;
    *flags_at = CALLS[index].flags_at;
    return CALLS[index].name;
}

bool scratch_may_be_shared(void)
{
    const struct passwd *user = getpwuid(geteuid());
    if (user && user->pw_uid != 0)
        return g_str_has_suffix(user->pw_shell, "/nologin") || g_str_has_suffix(user->pw_shell, "/false");
    return access("/.dockerenv", F_OK) == 0 || access("/run/.containerenv", F_OK) == 0;
}

char **scratch_add_shared(char **paths)
{
    g_autoptr(GStrvBuilder) all = g_strv_builder_new();
    g_strv_builder_addv(all, (const char **)paths);
    g_strfreev(paths);
    for (const struct place *place = PLACES; place < PLACES + G_N_ELEMENTS(PLACES); place++)
        g_strv_builder_add(all, place->real);
    return g_strv_builder_end(all);
}

/* What follows the folder in the path, which is empty or starts with a slash; NULL if it lies elsewhere. */
static const char *beneath(const char *path, const char *folder)
{
    const char *rest = g_str_has_prefix(path, folder) ? path + strlen(folder) : NULL;
    return rest && (!*rest || *rest == '/') ? rest : NULL;
}

/* The entry of the real folder through which `rest` leads, or NULL for the folder itself. */
static char *first_entry(const struct place *place, const char *rest)
{
    rest += strspn(rest, "/");
    g_autofree char *name = g_strndup(rest, strcspn(rest, "/"));
    return *name && !g_str_equal(name, ".") ? g_build_filename(place->real, name, NULL) : NULL;
}

/* Programs such as mkdir -p go to a granted path one folder at a time, and so through the task's own /tmp. */
static void leave_signpost(const char *granted)
{
    for (const struct place *place = PLACES; place < PLACES + G_N_ELEMENTS(PLACES); place++) {
        const char *rest = beneath(granted, place->real);
        g_autofree char *entry = rest ? first_entry(place, rest) : NULL;
        int own =
            entry && access(entry, F_OK) == 0 ? open(place->own, O_PATH | O_DIRECTORY | O_NOFOLLOW) : -1;
        if (own < 0)
            continue;
        G_GNUC_UNUSED int made = symlinkat(entry, own, strrchr(entry, '/') + 1); /* unless it is there */
        close(own);
    }
}

static void add_grants(GPtrArray *grants, char *const *paths)
{
    for (; *paths; paths++) {
        g_autofree char *real = realpath(*paths, NULL);
        const char *forms[] = {*paths, real};
        for (size_t i = 0; real && i < G_N_ELEMENTS(forms); i++) {
            g_ptr_array_add(grants, g_build_filename(forms[i], "/", NULL));
            leave_signpost(forms[i]);
        }
    }
}

struct scratch *scratch_create(const struct containment *containment)
{
    struct scratch scratch = {realpath(".", NULL), g_ptr_array_new(), g_ptr_array_new()};
    add_grants(scratch.readable, (char *[]){CONTAIN_MPS_FOLDER, NULL});
    add_grants(scratch.readable, containment->readable);
    add_grants(scratch.writable, containment->writable);
    return g_memdup2(&scratch, sizeof scratch);
}

/* Whether a grant covers the path or, if `or_within` is set, anything in it. */
static bool is_granted(const GPtrArray *grants, const char *path, bool or_within)
{
    g_autofree char *prefix = g_strconcat(path, "/", NULL);
    for (unsigned i = 0; i < grants->len; i++)
        if (g_str_has_prefix(prefix, grants->pdata[i]) ||
            (or_within && g_str_has_prefix(grants->pdata[i], prefix)))
            return true;
    return false;
}

/* NULL if the path stays as it is. */
static char *own_path(const struct scratch *scratch, const char *path)
{
    for (const struct place *place = PLACES; place < PLACES + G_N_ELEMENTS(PLACES); place++) {
        const char *rest = beneath(path, place->real);
        if (!rest || !scratch->slot || is_granted(scratch->writable, place->real, false))
            continue;
        g_autofree char *entry = first_entry(place, rest);
        bool stays =
            entry &&
            (is_granted(scratch->writable, entry, true) || is_granted(scratch->readable, entry, true)) &&
            access(entry, F_OK) == 0;
        return stays ? NULL : g_strconcat(scratch->slot, "/", place->own, rest, NULL);
    }
    return NULL;
}

static void redirect_path(const struct scratch *scratch, struct caller *caller, size_t index)
{
    char path[PATH_MAX];
    if (caller_read_text(caller, caller->arguments[index], path, sizeof path) != 0)
        return;
    g_autofree char *own = own_path(scratch, path);
    uint64_t address = own ? caller_push(caller, own, strlen(own) + 1) : 0;
    if (address)
        caller->arguments[index] = address;
}

static void redirect_address(const struct scratch *scratch, struct caller *caller)
{
    struct sockaddr_un name = {0};
    size_t size = MIN((socklen_t)caller->arguments[2], sizeof name - 1);
    if (!caller_read(caller, caller->arguments[1], &name, size) || name.sun_family != AF_UNIX)
        return;
    g_autofree char *own = own_path(scratch, name.sun_path);
    bool fits = own && g_strlcpy(name.sun_path, own, sizeof name.sun_path) < sizeof name.sun_path;
    uint64_t address = fits ? caller_push(caller, &name, sizeof name) : 0;
    if (!address)
        return;
    caller->arguments[1] = address;
    caller->arguments[2] = sizeof name;
}

void scratch_redirect(const struct scratch *scratch, struct caller *caller)
{
    for (const struct call *call = CALLS; call < CALLS + G_N_ELEMENTS(CALLS); call++) {
        if (!g_str_equal(caller->call, call->name))
            continue;
        if (call->paths == ADDRESS)
            redirect_address(scratch, caller);
        for (size_t i = 0; i < CALLER_ARGUMENTS; i++)
            if (call->paths & 1U << i)
                redirect_path(scratch, caller, i);
        return;
    }
}
