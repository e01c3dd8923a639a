#include "client/runners/slot/launch_spec.h"

#include <string.h>
#include <unistd.h>

#include "client/base/state_dir.h"
#include "client/base/values.h"
#include "client/keeper/folder.h"
#include "client/keeper/tree.h"
#include "client/runners/slot/init_data.h"
#include "client/scheduler/dispatch.h"
#include "client/settings/lists.h"
#include "client/sources/boinc/boinc.h"
#include "client/sources/boinc/host.h"
#include "common/error.h"
#include "common/rusticl.h"

#define MEMORY_SHARE 0.9
#define SHORTEST_DUTY_PERIOD_S 4.0
#define LONGEST_DUTY_PERIOD_S 60.0

/* Of the daemon's environment, an application gets what drivers read, so that it counts the cards as our
 * probe did. The rest may hold secrets, such as a proxy's password. */
#define INHERITED                                                                                            \
    "^(PATH=|LANG=|TZ=|DRI_PRIME=|LD_LIBRARY_PATH=|(LC|CUDA|NVIDIA|__NV|OCL|OPENCL|POCL|ROCR|ROCM|ROC|HIP|"  \
    "HSA|AMD|GPU|RUSTICL|MESA|ZE|NEO)_)"

static const char *setting(const struct services *services, const struct task *task, const char *name)
{
    struct setting_scope scope = dispatch_scope(task, task->device);
    return settings_text(services->settings, name, &scope);
}

static double number(const struct services *services, const struct task *task, const char *name)
{
    return g_ascii_strtod(setting(services, task, name), NULL);
}

/* Not a shell's rules: a quote counts only at the start of a word, and nothing is an escape. */
static void add_words(json_t *argv, const char *line)
{
    g_autoptr(GRegex) word = g_regex_new("(?|'([^']*)'?|\"([^\"]*)\"?|([^ \t\r\n]+))", G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    for (g_regex_match(word, line, 0, &match); g_match_info_matches(match); g_match_info_next(match, NULL)) {
        g_autofree char *text = g_match_info_fetch(match, 1);
        json_array_append_new(argv, values_text(text));
    }
}

/* Libraries before 7.5 do not look for their card in init_data.xml. */
static bool needs_device_flag(const struct boinc_version *version)
{
    return version->resource != BOINC_CPU && strverscmp(version->api_version, "7.5") < 0;
}

static json_t *make_argv(const struct task *task)
{
    const struct boinc_version *version = boinc_task_version(task);
    g_autofree char *project = g_path_get_basename(boinc_project_dir(task->project));
    g_autofree char *program =
        g_build_filename("../../projects", project, boinc_version_program(version)->name, NULL);
    json_t *argv = json_pack("[o]", values_text(program));
    add_words(argv, boinc_task_job(task)->command_line);
    add_words(argv, boinc_task_cmdline(task));
    if (needs_device_flag(version)) {
        json_array_append_new(argv, json_string("--device"));
        json_array_append_new(argv, json_sprintf("%d", init_data_device_number(task->device)));
    }
    return argv;
}

static char **inherited_environment(void)
{
    g_auto(GStrv) all = g_get_environ();
    g_autoptr(GRegex) inherited = g_regex_new(INHERITED, G_REGEX_RAW, 0, NULL);
    g_autoptr(GStrvBuilder) kept = g_strv_builder_new();
    for (char **entry = all; *entry; entry++)
        if (g_regex_match(inherited, *entry, 0, NULL))
            g_strv_builder_add(kept, *entry);
    return g_strv_builder_end(kept);
}

/* BOINC's library takes the first platform that has a card of the right vendor at the given place. So rusticl
 * is turned on only for a card that needs it, and is then the only platform: Clover lists the same cards. */
static char **offer_rusticl(char **environment, const struct device *device)
{
    if (!g_str_equal(values_get_text(host_api(device, "opencl"), "platform", ""), RUSTICL_PLATFORM))
        return environment;
    environment = g_environ_setenv(environment, RUSTICL_VARIABLE, RUSTICL_DRIVERS, FALSE);
    if (g_environ_getenv(environment, "OCL_ICD_VENDORS") ||
        g_environ_getenv(environment, "OCL_ICD_FILENAMES"))
        return environment;
    /* The first is for the loader ocl-icd. Khronos's finds no such folder, and reads the second. */
    environment = g_environ_setenv(environment, "OCL_ICD_VENDORS", "rusticl.icd", TRUE);
    return g_environ_setenv(environment, "OCL_ICD_FILENAMES", "libRusticlOpenCL.so.1", TRUE);
}

/* The caller frees it. */
static char **make_environment(const struct services *services, const struct task *task)
{
    const char *project_dir = boinc_project_dir(task->project);
    g_autofree char *temporary = g_build_filename(task->dir, FOLDER_TEMPORARY, NULL);
    g_autofree char *cache = g_build_filename(project_dir, ".cache", NULL);
    g_autofree char *cuda_cache = g_build_filename(cache, "cuda", NULL);
    const char *const own[][2] = {
        {"TMPDIR", temporary},     {"TMP", temporary},        {"TEMP", temporary},
        {"HOME", temporary},       {"XDG_CACHE_HOME", cache}, {"CUDA_CACHE_PATH", cuda_cache},
        {"POCL_CACHE_DIR", cache},
    };
    char **environment = offer_rusticl(inherited_environment(), task->device);
    for (size_t i = 0; i < G_N_ELEMENTS(own); i++)
        environment = g_environ_setenv(environment, own[i][0], own[i][1], TRUE);
    g_auto(GStrv) configured = lists_parse_environment(setting(services, task, "app_environment"), NULL);
    for (char **word = configured; *word; word++) {
        g_auto(GStrv) parts = g_strsplit(*word, "=", 2);
        environment = g_environ_setenv(environment, parts[0], parts[1], TRUE);
    }
    g_autofree char *libraries =
        g_strjoin(":", project_dir, ".", g_environ_getenv(environment, "LD_LIBRARY_PATH"), NULL);
    environment = g_environ_setenv(environment, "LD_LIBRARY_PATH", libraries, TRUE);
    return g_environ_setenv(environment, TREE_MARK, task->dir, TRUE);
}

static void add_paths(json_t *list, const char *paths)
{
    g_auto(GStrv) parts = g_strsplit(paths ? paths : "", ":", -1);
    for (char **path = parts; *path; path++)
        if (g_path_is_absolute(*path))
            json_array_append_new(list, values_text(*path));
}

static json_t *make_containment(const struct services *services, const struct task *task, char **environment)
{
    const char *mode = setting(services, task, "containment");
    if (g_str_equal(mode, "off"))
        return json_null();
    json_t *writable =
        json_pack("[oo]", values_text(task->dir), values_text(boinc_project_dir(task->project)));
    json_t *readable = json_array();
    add_paths(writable, setting(services, task, "app_write_paths"));
    add_paths(readable, setting(services, task, "app_read_paths"));
    add_paths(readable, g_environ_getenv(environment, "LD_LIBRARY_PATH"));
    add_paths(readable, g_environ_getenv(environment, "OCL_ICD_VENDORS"));
    add_paths(readable, g_environ_getenv(environment, "OPENCL_VENDOR_PATH"));
    g_autofree char *token = state_dir_runtime_path(services->state_dir, STATE_TOKEN);
    g_autofree char *runtime_dir = g_path_get_dirname(token);
    return json_pack("{so so s[oos] sb}", "writable", writable, "readable", readable, "hidden",
                     values_text(services->state_dir), values_text(runtime_dir), SYSCONFDIR "/pulsard",
                     "network", g_str_equal(mode, "network"));
}

/* With a prefix, they are copied to and from that folder of the slot. */
static void add_files(json_t *list, const GPtrArray *files, const char *prefix, bool output, bool changeable)
{
    for (unsigned i = 0; i < files->len; i++) {
        const struct boinc_file *file = files->pdata[i];
        g_autofree char *open_name = g_build_filename(prefix, file->open_name, NULL);
        json_array_append_new(list,
                              json_pack("{so so sb sb sb}", "name", values_text(file->name), "open_name",
                                        values_text(open_name), "copy", file->copy_file || *prefix, "output",
                                        output, "changeable", changeable));
    }
}

/* As in the stock client, rsc_memory_bound does not end a task, since many projects set it too low. */
static double memory_limit(const struct services *services, const struct task *task)
{
    double configured = number(services, task, "app_memory_mb") * 1e6;
    return configured > 0 ? configured : MEMORY_SHARE * (double)sysconf(_SC_PHYS_PAGES) * getpagesize();
}

/* Some applications write a checkpoint whenever they are suspended. */
static double duty_period(const struct services *services, const struct task *task)
{
    double checkpoint_s = number(services, task, "checkpoint_seconds");
    return CLAMP(checkpoint_s, SHORTEST_DUTY_PERIOD_S, LONGEST_DUTY_PERIOD_S);
}

json_t *launch_spec_make(const struct services *services, const struct task *task)
{
    const struct boinc_version *version = boinc_task_version(task);
    const struct boinc_job *job = boinc_task_job(task);
    json_t *files = json_array();
    add_files(files, job->inputs, version->file_prefix, false, false);
    add_files(files, job->outputs, version->file_prefix, true, false);
    /* Last, so that no input can take a program's name in the slot. */
    add_files(files, version->files, "", false, version->origin == BOINC_FROM_VOLUNTEER);
    g_auto(GStrv) environment = make_environment(services, task);
    g_autofree char *init_data = init_data_make(services, task);
    return json_pack(
        "{so so so so si so so so sf sf sf so sf sf}", "dir", values_text(task->dir), "project_dir",
        values_text(boinc_project_dir(task->project)), "argv", make_argv(task), "environment",
        values_from_strv(environment), "nice", (int)number(services, task, "app_nice"), "files", files,
        "init_data", values_text(init_data), "containment", make_containment(services, task, environment),
        "disk_bytes", job->rsc_disk_bound, "memory_bytes", memory_limit(services, task), "stall_s",
        number(services, task, "app_stall_seconds"), "signatures", boinc_task_signatures(task), "quit_s",
        number(services, task, "app_quit_seconds"), "duty_period_s", duty_period(services, task));
}
