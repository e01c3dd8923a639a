/* A card that no API lists is missing one of four things, and each has its own remedy: a kernel module, a
 * device node, the permission to open that, or a library. */
#include <glob.h>
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/base/values.h"
#include "client/commands/doctor/doctor.h"
#include "common/rusticl.h"

#define GROUP_LIMIT 256
#define NVIDIA_NODE_ADVICE                                                                                   \
    "Run 'sudo systemctl restart pulsard', which makes the nodes, or 'sudo nvidia-modprobe -u -c 0'. A "     \
    "container needs '--gpus all' or '--device nvidia.com/gpu=all'."
#define DRM_NODE_ADVICE                                                                                      \
    "Check that the card's driver has started ('dmesg'). A container needs it as a --device."

/* The paths that match, without the root. */
static GStrv matches(const struct exam *exam, const char *folder, const char *pattern)
{
    g_autofree char *whole = g_strconcat(exam->root, folder, pattern, NULL);
    g_autoptr(GStrvBuilder) paths = g_strv_builder_new();
    glob_t found = {0};
    glob(whole, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        g_strv_builder_add(paths, found.gl_pathv[i] + strlen(exam->root));
    globfree(&found);
    return g_strv_builder_end(paths);
}

static bool exists(const struct exam *exam, const char *pattern)
{
    g_auto(GStrv) found = matches(exam, pattern, "");
    return found[0] != NULL;
}

static bool file_starts_with(const struct exam *exam, const char *folder, const char *name, const char *start)
{
    g_autofree char *path = g_strconcat(exam->root, folder, name, NULL), *text = NULL;
    return g_file_get_contents(path, &text, NULL, NULL) && g_str_has_prefix(text, start);
}

/* The daemon's user, who need not be the one who asks. */
static uid_t daemon_user(const struct exam *exam)
{
    struct stat status;
    return stat(exam->services.state_dir, &status) == 0 ? status.st_uid : geteuid();
}

static bool may_use(uid_t uid, const char *path, const struct stat *node)
{
    if (uid == geteuid()) /* this also heeds access lists and a container's rules */
        return access(path, R_OK | W_OK) == 0;
    const struct passwd *user = getpwuid(uid);
    gid_t groups[GROUP_LIMIT];
    int count = GROUP_LIMIT;
    if (!user || getgrouplist(user->pw_name, user->pw_gid, groups, &count) < 0)
        count = 0;
    bool is_member = false;
    for (int i = 0; i < count; i++)
        is_member |= groups[i] == node->st_gid;
    mode_t needed = node->st_uid == uid ? 0600 : (is_member ? 0060 : 0006);
    return uid == 0 || (node->st_mode & needed) == needed;
}

static void check_node(struct exam *exam, const char *node, const char *if_missing)
{
    g_autofree char *path = g_strconcat(exam->root, node, NULL);
    struct stat status;
    if (stat(path, &status) != 0) {
        doctor_find(exam, FINDING_PROBLEM, "node", node, if_missing, "this device node is missing");
        return;
    }
    uid_t uid = daemon_user(exam);
    if (may_use(uid, path, &status))
        return;
    const struct passwd *user = getpwuid(uid);
    g_autofree char *name = user ? g_strdup(user->pw_name) : g_strdup_printf("%u", uid);
    const struct group *group = getgrgid(status.st_gid);
    g_autofree char *group_name = group ? g_strdup(group->gr_name) : g_strdup_printf("%u", status.st_gid);
    g_autofree char *advice =
        status.st_gid != 0 && (status.st_mode & 0060) == 0060
            ? g_strdup_printf("Run 'sudo usermod -aG %s %s' and restart the daemon. A container needs "
                              "'--group-add %u'.",
                              group_name, name, status.st_gid)
            : g_strdup("Give it the group video and the mode 0660, by udev or the driver's options. In a "
                       "container, allow the device.");
    doctor_find(exam, FINDING_PROBLEM, "permission", node, advice,
                "the user %s may not open it (group %s, mode %04o)", name, group_name, status.st_mode & 0777);
}

static const char *api_problem(const struct exam *exam, const char *backend)
{
    const json_t *problems = json_object_get(exam->listing, "problems");
    for (size_t i = 0; i < json_array_size(problems); i++)
        if (g_str_equal(values_get_text(json_array_get(problems, i), "backend", backend), backend))
            return values_get_text(json_array_get(problems, i), "reason", "");
    return NULL;
}

static bool is_listed(const struct exam *exam, const char *pci)
{
    const json_t *devices = json_object_get(exam->listing, "devices");
    for (size_t i = 0; i < json_array_size(devices); i++) {
        const json_t *device = json_array_get(devices, i);
        if (!json_is_true(json_object_get(device, "is_cpu")) &&
            g_str_equal(values_get_text(device, "pci", pci), pci))
            return true;
    }
    return false;
}

static void check_nvidia_nodes(struct exam *exam)
{
    if (!exists(exam, "/proc/driver/nvidia") && !exists(exam, "/dev/nvidiactl")) {
        doctor_find(
            exam, FINDING_PROBLEM, "module", "nvidia",
            "Install NVIDIA's driver in place of nouveau, and reboot. If it is installed, see 'dmesg': "
            "Secure Boot refuses a module that is not signed.",
            "there is an NVIDIA card, but this kernel module is not loaded");
        return;
    }
    check_node(exam, "/dev/nvidiactl", NVIDIA_NODE_ADVICE);
    if (!exists(exam, "/sys/module/nvidia_uvm") && !exists(exam, "/dev/nvidia-uvm"))
        doctor_find(
            exam, FINDING_PROBLEM, "module", "nvidia-uvm",
            "Run 'sudo systemctl restart pulsard', which loads it, or 'sudo nvidia-modprobe -u -c 0'.",
            "this kernel module, which CUDA needs, is not loaded");
    else
        check_node(exam, "/dev/nvidia-uvm", NVIDIA_NODE_ADVICE);
    /* A container may be given any few of the cards. */
    g_auto(GStrv) nodes = matches(exam, "/dev/", "nvidia[0-9]*");
    if (!nodes[0])
        check_node(exam, "/dev/nvidia0", NVIDIA_NODE_ADVICE);
    for (char **node = nodes; *node; node++)
        check_node(exam, *node, NVIDIA_NODE_ADVICE);
}

static void check_cuda(struct exam *exam)
{
    const char *reason = api_problem(exam, "cuda");
    if (!reason)
        return;
    if (strstr(reason, "libcuda.so"))
        doctor_find(exam, FINDING_PROBLEM, "library", "libcuda.so.1",
                    "Install the driver's compute libraries (Debian: libcuda1; Ubuntu: libnvidia-compute). A "
                    "container needs NVIDIA's container toolkit.",
                    "%s", reason);
    else if (strstr(reason, "cuda.so"))
        doctor_find(exam, FINDING_WARNING, "library", "cuda.so",
                    "Use a release build, which has CUDA, or build with the toolkit installed.", "%s",
                    reason);
    else
        doctor_find(exam, FINDING_PROBLEM, "driver", "CUDA",
                    "Mend any node or module named here first. After a driver's upgrade, reboot.", "%s",
                    reason);
}

/* AMD's and Intel's cards. One that is not listed may be a desktop's built-in one, so that is a warning. */
static void check_drm_card(struct exam *exam, const char *folder, bool is_amd)
{
    g_autofree char *pci = g_path_get_basename(folder);
    if (is_listed(exam, pci))
        return;
    g_auto(GStrv) renderers = matches(exam, folder, "/drm/renderD*");
    if (!renderers[0]) {
        doctor_find(exam, FINDING_WARNING, "module", pci, "Load amdgpu, or i915 or xe, and see 'dmesg'.",
                    "no kernel driver offers this card for computing");
        return;
    }
    size_t earlier = json_array_size(exam->findings);
    g_autofree char *node = g_strconcat("/dev/dri", strrchr(renderers[0], '/'), NULL);
    check_node(exam, node, DRM_NODE_ADVICE);
    if (is_amd && exists(exam, "/sys/class/kfd/kfd"))
        check_node(exam, "/dev/kfd", DRM_NODE_ADVICE);
    if (json_array_size(exam->findings) > earlier)
        return;
    const char *reason = api_problem(exam, "opencl");
    g_autofree char *advice = g_strdup_printf(
        "Install an OpenCL driver for it: %s, or mesa-opencl-icd. If you have set " RUSTICL_VARIABLE
        ", Mesa lists the card only if that names %s.",
        is_amd ? "ROCm's" : "intel-opencl-icd", is_amd ? "radeonsi" : "iris");
    doctor_find(exam, FINDING_WARNING, "library", pci, advice, "no OpenCL driver lists this %s card%s%s",
                is_amd ? "AMD" : "Intel", reason ? ": " : "", reason ? reason : "");
}

void doctor_check_access(struct exam *exam)
{
    bool has_nvidia = exists(exam, "/proc/driver/nvidia") || exists(exam, "/dev/nvidiactl");
    g_auto(GStrv) folders = matches(exam, "/sys/bus/pci/devices/", "*");
    for (char **folder = folders; *folder; folder++) {
        if (!file_starts_with(exam, *folder, "/class", "0x03")) /* display controllers, 3D ones included */
            continue;
        bool is_amd = file_starts_with(exam, *folder, "/vendor", "0x1002");
        has_nvidia |= file_starts_with(exam, *folder, "/vendor", "0x10de");
        if (is_amd || file_starts_with(exam, *folder, "/vendor", "0x8086"))
            check_drm_card(exam, *folder, is_amd);
    }
    if (has_nvidia) {
        check_nvidia_nodes(exam);
        check_cuda(exam);
    }
}
