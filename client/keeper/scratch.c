#include "client/keeper/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "client/keeper/folder.h"
#include "client/keeper/tree.h"

#define TEMPORARY "/tmp"
#define MEMORY "/dev/shm"

enum { PATH_BYTES = sizeof MEMORY + NAME_MAX + 1 };
enum { PASSED_FLAGS = O_ACCMODE | O_CREAT | O_EXCL | O_TRUNC | O_APPEND | O_TMPFILE };

static const struct call {
    const char *name;
    enum { OPEN, LINK, UNLINK } action;
    unsigned path_at, second_at; /* the second is the flags of an open, or the new name of a link */
} CALLS[] = {
    {"open", OPEN, 0, 1},   {"openat", OPEN, 1, 2}, {"link", LINK, 0, 1},
    {"linkat", LINK, 1, 3}, {"unlink", UNLINK, 0},  {"unlinkat", UNLINK, 1},
};

struct scratch {
    int folder; /* held open, so that no link that the application plants can lead elsewhere */
    bool has_temporary, has_memory; /* the real ones */
};

/* A filter cannot read paths, but few other opens have the flags that the C library gives these. */
int scratch_add_rules(scmp_filter_ctx rules)
{
    static const scmp_datum_t FLAGS[][2] = {
        {O_EXCL, O_EXCL}, {O_TMPFILE, O_TMPFILE}, {O_NOFOLLOW | O_DIRECTORY | O_PATH, O_NOFOLLOW}};
    int failure = 0;
    for (const struct call *call = CALLS; call < CALLS + G_N_ELEMENTS(CALLS); call++) {
        int number = seccomp_syscall_resolve_name(call->name);
        if (call->action != OPEN)
            failure |= seccomp_rule_add(rules, SCMP_ACT_NOTIFY, number, 0);
        for (size_t i = 0; call->action == OPEN && i < G_N_ELEMENTS(FLAGS); i++)
            failure |=
                seccomp_rule_add(rules, SCMP_ACT_NOTIFY, number, 1,
                                 SCMP_CMP(call->second_at, SCMP_CMP_MASKED_EQ, FLAGS[i][0], FLAGS[i][1]));
    }
    return failure;
}

static bool is_granted(char **writable, const char *folder)
{
    bool granted = false;
    for (; *writable; writable++) {
        g_autofree char *real = realpath(*writable, NULL);
        g_autofree char *prefix = real ? g_build_filename(real, "/", NULL) : NULL;
        granted |= prefix && g_str_has_prefix(folder, prefix);
    }
    return granted;
}

struct scratch *scratch_create(char **writable)
{
    struct scratch scratch = {open(FOLDER_SCRATCH, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC),
                              is_granted(writable, TEMPORARY "/"), is_granted(writable, MEMORY "/")};
    return g_memdup2(&scratch, sizeof scratch);
}

void scratch_destroy(struct scratch *scratch)
{
    if (scratch->folder >= 0)
        close(scratch->folder);
    g_free(scratch);
}

static uint64_t argument(const struct seccomp_notif *request, unsigned index)
{
    uint64_t value = request->data.args[index];
    return request->data.arch & __AUDIT_ARCH_64BIT ? value : (uint32_t)value;
}

/* Empty if it is too long to be one of ours. */
static void read_path(const struct seccomp_notif *request, unsigned index, char path[PATH_BYTES])
{
    ssize_t count = tree_read_memory((pid_t)request->pid, argument(request, index), path, PATH_BYTES);
    if (count <= 0 || !memchr(path, '\0', (size_t)count))
        path[0] = '\0';
}

/* NULL unless the path names a file right in /dev/shm. */
static const char *memory_name(const struct scratch *scratch, const char *path)
{
    const char *name = !scratch->has_memory && g_str_has_prefix(path, MEMORY "/") ? path + sizeof MEMORY : "";
    return *name && !strchr(name, '/') && !g_str_equal(name, ".") && !g_str_equal(name, "..") ? name : NULL;
}

/* Returns the descriptor's number in the caller, or minus the errno. */
static int open_for(const struct scratch *scratch, int listener, const struct seccomp_notif *request,
                    const char *name, unsigned flags_at)
{
    int flags = (int)argument(request, flags_at);
    int file = openat(scratch->folder, name, (flags & PASSED_FLAGS) | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC,
                      (mode_t)argument(request, flags_at + 1) & 0777);
    if (file < 0)
        return -errno;
    struct seccomp_notif_addfd gift = {request->id, .srcfd = (unsigned)file,
                                       .newfd_flags = flags & O_CLOEXEC};
    int number = ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &gift);
    number = number < 0 ? -errno : number;
    close(file);
    return number;
}

/* Returns the call's result, or minus the errno. -ENOENT leaves the call to the kernel. */
static int make_call(const struct scratch *scratch, int listener, const struct call *call,
                     const struct seccomp_notif *request)
{
    char path[PATH_BYTES], second[PATH_BYTES];
    read_path(request, call->path_at, path);
    const char *name = memory_name(scratch, path);
    if (call->action == OPEN && (argument(request, call->second_at) & O_TMPFILE) == O_TMPFILE)
        name = !scratch->has_temporary && g_str_equal(path, TEMPORARY) ? "." : NULL;
    if (!name || scratch->folder < 0)
        return -ENOENT;
    if (call->action == OPEN)
        return open_for(scratch, listener, request, name, call->second_at);
    if (call->action == UNLINK)
        return unlinkat(scratch->folder, name, 0) == 0 ? 0 : -errno;
    read_path(request, call->second_at, second);
    const char *new_name = memory_name(scratch, second);
    if (!new_name)
        return -ENOENT;
    return linkat(scratch->folder, name, scratch->folder, new_name, 0) == 0 ? 0 : -errno;
}

/* The caller may change a path after we have read it, but Landlock still judges what the kernel goes on with.
 */
bool scratch_answer(const struct scratch *scratch, int listener, const char *name,
                    const struct seccomp_notif *request, struct seccomp_notif_resp *response)
{
    for (const struct call *call = CALLS; call < CALLS + G_N_ELEMENTS(CALLS); call++) {
        if (g_strcmp0(name, call->name) != 0)
            continue;
        int result = make_call(scratch, listener, call, request);
        if (result == -ENOENT)
            *response = (struct seccomp_notif_resp){request->id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
        else
            *response = (struct seccomp_notif_resp){request->id, MAX(result, 0), MIN(result, 0)};
        return true;
    }
    return false;
}
