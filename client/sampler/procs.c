#include "client/sampler/procs.h"

#include <unistd.h>

#include "client/base/values.h"

#define DEPTH_LIMIT 64

/* The fields of /proc/PID/stat, counted from the one after the name. */
enum { STAT_STATE, STAT_PARENT, STAT_FIRST_TIME = 11, STAT_LAST_TIME = 14, STAT_START = 19 };

struct process {
    pid_t pid, parent;
    char name[64];
    double cpu_s;   /* its own, and that of the children it has waited for */
    double start_s; /* since boot */
};

char *procs_path(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *path = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    const char *root = g_getenv("PULSARD_SENSOR_ROOT");
    return g_strconcat(root ? root : "", path, NULL);
}

GArray *procs_list(void)
{
    GArray *pids = g_array_new(FALSE, FALSE, sizeof(pid_t));
    g_autofree char *path = procs_path("/proc");
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        pid_t pid = (pid_t)g_ascii_strtoll(name, NULL, 10);
        if (pid > 0)
            g_array_append_val(pids, pid);
    }
    return pids;
}

static bool read_process(pid_t pid, struct process *process)
{
    g_autofree char *path = procs_path("/proc/%d/stat", pid), *text = NULL;
    if (!g_file_get_contents(path, &text, NULL, NULL))
        return false;
    char *opening = strchr(text, '('), *closing = strrchr(text, ')'); /* the name may hold either */
    if (!opening || !closing || closing < opening || !closing[1])
        return false;
    *closing = '\0';
    g_auto(GStrv) fields = g_strsplit(closing + 2, " ", STAT_START + 2);
    if (g_strv_length(fields) <= STAT_START)
        return false;
    double tick_s = 1.0 / (double)sysconf(_SC_CLK_TCK);
    *process = (struct process){.pid = pid,
                                .parent = (pid_t)g_ascii_strtoll(fields[STAT_PARENT], NULL, 10),
                                .start_s = g_ascii_strtod(fields[STAT_START], NULL) * tick_s};
    for (int i = STAT_FIRST_TIME; i <= STAT_LAST_TIME; i++)
        process->cpu_s += g_ascii_strtod(fields[i], NULL) * tick_s;
    g_strlcpy(process->name, opening + 1, sizeof process->name);
    return true;
}

/* The kernel keeps 15 bytes of a name. The program's path has the rest, with backslashes under Wine. */
static json_t *full_name(const struct process *process)
{
    g_autofree char *path = procs_path("/proc/%d/cmdline", process->pid), *line = NULL;
    if (strlen(process->name) < 15 || !g_file_get_contents(path, &line, NULL, NULL))
        return values_text(process->name);
    g_autofree char *name = g_path_get_basename(g_strdelimit(line, "\\", '/'));
    return values_text(g_str_has_prefix(name, process->name) && strlen(name) < 128 ? name : process->name);
}

json_t *procs_describe(pid_t pid)
{
    struct process process;
    bool found = read_process(pid, &process);
    json_t *name = found ? full_name(&process) : json_null(), *parents = json_array();
    while (found && process.parent > 0 && json_array_size(parents) < DEPTH_LIMIT) {
        json_array_append_new(parents, json_integer(process.parent));
        found = read_process(process.parent, &process);
    }
    return json_pack("{si so so}", "pid", pid, "name", name, "parents", parents);
}

static double uptime(void)
{
    g_autofree char *path = procs_path("/proc/uptime"), *text = NULL;
    return g_file_get_contents(path, &text, NULL, NULL) ? g_ascii_strtod(text, NULL) : 0;
}

static json_t *describe_tree(const GArray *all, const struct process *root)
{
    g_autoptr(GPtrArray) members = g_ptr_array_new();
    g_ptr_array_add(members, (void *)root);
    json_t *pids = json_array();
    double cpu_s = 0;
    for (unsigned m = 0; m < members->len && m < all->len; m++) {
        const struct process *member = members->pdata[m];
        json_array_append_new(pids, json_integer(member->pid));
        cpu_s += member->cpu_s;
        for (unsigned i = 0; i < all->len; i++)
            if (g_array_index(all, struct process, i).parent == member->pid)
                g_ptr_array_add(members, &g_array_index(all, struct process, i));
    }
    return json_pack("{so so so}", "pids", pids, "age_s", values_real(MAX(0, uptime() - root->start_s)),
                     "cpu_s", values_real(cpu_s));
}

json_t *procs_trees(const json_t *roots)
{
    json_t *trees = json_object();
    if (!json_array_size(roots))
        return trees;
    g_autoptr(GArray) pids = procs_list();
    g_autoptr(GArray) all = g_array_new(FALSE, FALSE, sizeof(struct process));
    for (unsigned i = 0; i < pids->len; i++) {
        struct process process;
        if (read_process(g_array_index(pids, pid_t, i), &process))
            g_array_append_val(all, process);
    }
    for (unsigned i = 0; i < all->len; i++) {
        const struct process *process = &g_array_index(all, struct process, i);
        if (!values_has_integer(roots, process->pid))
            continue;
        g_autofree char *key = g_strdup_printf("%d", process->pid);
        json_object_set_new(trees, key, describe_tree(all, process));
    }
    return trees;
}
