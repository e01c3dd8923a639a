#include "client/keeper/contain.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <glob.h>
#include <linux/capability.h>
#include <linux/landlock.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/error.h"

/* The running kernel may know more than the headers that we were built with. */
enum { ABI_REFER = 2, ABI_TRUNCATE, ABI_TCP, ABI_IOCTL, ABI_SCOPES, ABI_SOCKETS = 9, ABI_UDP };
enum {
    FS_FIRST = (1 << 13) - 1,
    FS_REFER = 1 << 13,
    FS_TRUNCATE = 1 << 14,
    FS_IOCTL = 1 << 15,
    FS_SOCKET = 1 << 16,
    NET_TCP = 3,
    NET_UDP = 12,
    SCOPE_SOCKETS_AND_SIGNALS = 3,

    READ = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR,
    RUN = READ | LANDLOCK_ACCESS_FS_EXECUTE,
    USE = READ | LANDLOCK_ACCESS_FS_WRITE_FILE | FS_TRUNCATE | FS_IOCTL,
    OWN = (FS_FIRST | FS_REFER | FS_TRUNCATE | FS_IOCTL | FS_SOCKET) &
          ~(LANDLOCK_ACCESS_FS_MAKE_CHAR | LANDLOCK_ACCESS_FS_MAKE_BLOCK),
    FOR_FILES = ((RUN | USE) & ~LANDLOCK_ACCESS_FS_READ_DIR) | FS_SOCKET,
};

struct handled {
    uint64_t files, network, scopes;
};

struct rules {
    int descriptor;
    struct handled handled;
    GPtrArray *hidden; /* real paths */
    int failure;       /* errno of a rule that the kernel refused */
};

static const struct {
    const char *pattern;
    unsigned access;
} SYSTEM[] = {
    {"/{usr,bin,sbin,lib,lib32,lib64,opt,nix/store,run/opengl-driver}", RUN},
    /* Links that often lead out of /etc. */
    {"/etc/{localtime,os-release,resolv.conf,hosts,OpenCL,vulkan,ssl/certs}", READ},
    {"/sys", READ},
    /* CUDA does not start unless it can name its threads there. Landlock by itself closes the memory,
     * environment and descriptors of every process outside the domain. */
    {"/proc", USE},
    {"/dev/{null,zero,full,random,urandom}", USE},
    {"/dev/{nvidia*,dri,kfd,dxg,accel}", USE},
    {"/dev/{nvmap,nvhost-*,nvgpu,host1x-fence}", USE}, /* Jetson */
    {"{/run/nvidia-persistenced/socket," CONTAIN_MPS_FOLDER "/control}", FS_SOCKET},
};

/* These may hold the daemon's settings or environment, and so a proxy's password, whatever their modes. */
#define PRIVATE_IN_ETC "^/etc/(pulsard|default/pulsard|sysconfig/pulsard|environment|systemd$)"

int contain_abi(void)
{
    long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    return (int)MAX(abi, 0);
}

bool contain_forbids_moves(void)
{
    return contain_abi() < ABI_REFER;
}

char *contain_describe(void)
{
    int abi = contain_abi();
    if (abi == 0)
        return g_strdup("this kernel has no Landlock, or it is turned off or filtered out, so projects' "
                        "applications can read and change all that pulsard can");
    const char *gaps = abi < ABI_TRUNCATE  ? "the truncation of files, the network, signals or sockets"
                       : abi < ABI_TCP     ? "the network, signals or sockets"
                       : abi < ABI_SCOPES  ? "signals, Unix sockets or UDP"
                       : abi < ABI_SOCKETS ? "named Unix sockets or UDP"
                       : abi < ABI_UDP     ? "UDP"
                                           : NULL;
    return g_strdup_printf("Landlock %d confines projects' applications%s%s", abi,
                           gaps ? ", but does not cover " : "", gaps ? gaps : "");
}

static struct handled handled_by(int abi, bool network)
{
    return (struct handled){
        .files = FS_FIRST | (abi >= ABI_REFER ? FS_REFER : 0) | (abi >= ABI_TRUNCATE ? FS_TRUNCATE : 0) |
                 (abi >= ABI_IOCTL ? FS_IOCTL : 0) | (abi >= ABI_SOCKETS ? FS_SOCKET : 0),
        .network = network ? 0 : (abi >= ABI_TCP ? NET_TCP : 0) | (abi >= ABI_UDP ? NET_UDP : 0),
        .scopes = abi >= ABI_SCOPES ? SCOPE_SOCKETS_AND_SIGNALS : 0,
    };
}

static void add_rule(struct rules *rules, const char *path, unsigned access)
{
    struct landlock_path_beneath_attr rule = {access & rules->handled.files,
                                              open(path, O_PATH | O_CLOEXEC | O_NOFOLLOW)};
    if (rule.parent_fd < 0)
        return;
    struct stat status;
    if (fstat(rule.parent_fd, &status) != 0 || !S_ISDIR(status.st_mode))
        rule.allowed_access &= FOR_FILES;
    if (rule.allowed_access &&
        syscall(SYS_landlock_add_rule, rules->descriptor, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) != 0)
        rules->failure = errno;
    close(rule.parent_fd);
}

/* A rule covers all beneath it, so a folder that holds a hidden one is allowed entry by entry. */
static void allow_around_hidden(struct rules *rules, const char *top, unsigned access)
{
    GQueue paths = G_QUEUE_INIT;
    for (char *path = g_strdup(top); path; g_free(path), path = g_queue_pop_head(&paths)) {
        g_autofree char *prefix = g_build_filename(path, "/", NULL);
        bool is_hidden = false, holds_hidden = false;
        for (unsigned i = 0; i < rules->hidden->len; i++) {
            is_hidden |= g_str_equal(rules->hidden->pdata[i], path);
            holds_hidden |= g_str_has_prefix(rules->hidden->pdata[i], prefix);
        }
        if (!is_hidden && !holds_hidden)
            add_rule(rules, path, access);
        g_autoptr(GDir) folder = holds_hidden && !is_hidden ? g_dir_open(path, 0, NULL) : NULL;
        for (const char *name; folder && (name = g_dir_read_name(folder));)
            g_queue_push_tail(&paths, g_strconcat(prefix, name, NULL));
    }
}

static void allow(struct rules *rules, char *const *paths, unsigned access)
{
    for (; *paths; paths++) {
        g_autofree char *real = realpath(*paths, NULL);
        if (real)
            allow_around_hidden(rules, real, access);
    }
}

/* Programs read their settings there, and some give up if they may not. They get what every user may read. */
static void allow_public_settings(struct rules *rules)
{
    unsigned hidden_before = rules->hidden->len;
    g_autoptr(GRegex) private = g_regex_new(PRIVATE_IN_ETC, G_REGEX_RAW, 0, NULL);
    FTS *walk = fts_open((char *[]){"/etc", NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    if (!walk)
        return;
    for (FTSENT *entry; (entry = fts_read(walk));) {
        if (entry->fts_info == FTS_DP || entry->fts_info == FTS_NS)
            continue;
        mode_t public = S_ISDIR(entry->fts_statp->st_mode) ? S_IROTH | S_IXOTH : S_IROTH;
        if ((entry->fts_statp->st_mode & public) == public &&
            !g_regex_match(private, entry->fts_path, 0, NULL))
            continue;
        g_ptr_array_add(rules->hidden, strdup(entry->fts_path));
        fts_set(walk, entry, FTS_SKIP);
    }
    fts_close(walk);
    allow_around_hidden(rules, "/etc", RUN);
    g_ptr_array_set_size(rules->hidden, (int)hidden_before); /* the owner may grant them */
}

static void add_rules(struct rules *rules, const struct containment *containment)
{
    for (char **path = containment->hidden; *path; path++) {
        char *real = realpath(*path, NULL);
        if (real)
            g_ptr_array_add(rules->hidden, real);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(SYSTEM); i++) {
        glob_t found = {0};
        if (glob(SYSTEM[i].pattern, GLOB_BRACE, NULL, &found) == 0)
            allow(rules, found.gl_pathv, SYSTEM[i].access);
        globfree(&found);
    }
    allow_public_settings(rules);
    allow(rules, containment->readable, RUN);
    allow(rules, containment->writable, OWN);
    if (containment->mapped)
        allow(rules, containment->mapped, READ | LANDLOCK_ACCESS_FS_WRITE_FILE);
}

int contain_make_rules(const struct containment *containment, GError **error)
{
    g_autoptr(GPtrArray) hidden = g_ptr_array_new_with_free_func(free);
    struct rules rules = {.handled = handled_by(contain_abi(), containment->network), .hidden = hidden};
    rules.descriptor = (int)syscall(SYS_landlock_create_ruleset, &rules.handled, sizeof rules.handled, 0);
    if (rules.descriptor >= 0) {
        add_rules(&rules, containment);
        if (!rules.failure)
            return rules.descriptor;
        close(rules.descriptor);
        errno = rules.failure;
    }
    error_system(error, "cannot make Landlock's rules");
    return -1;
}

bool contain_drop_privileges(GError **error)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    /* The service has no capabilities, and its filter forbids capset. */
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        (geteuid() == 0 && syscall(SYS_capset, &header, none) != 0))
        return error_system(error, "cannot give up privileges");
    return true;
}

bool contain_enter(int rules, GError **error)
{
    if (!contain_drop_privileges(error))
        return false;
    return syscall(SYS_landlock_restrict_self, rules, 0) == 0 ||
           error_system(error, "cannot apply Landlock's rules");
}
