#include "client/keeper/tree.h"

#include <fcntl.h>
#include <glib.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/keeper/folder.h"
#include "common/clock.h"

#define RETRY_S 0.01
#define SWEEP_ROUNDS 200

/* Of /proc/PID/stat, counted from the state. */
enum { FIELD_PARENT = 1, FIELD_FIRST_TIME = 11, FIELD_LAST_TIME = 14, FIELD_RESIDENT = 21 };

struct process {
    pid_t pid, parent;
    double ticks, pages;
};

static char *read_entry(pid_t pid, const char *name, size_t *size)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);
    char *text = NULL;
    return g_file_get_contents(path, &text, size, NULL) ? text : NULL;
}

static bool read_process(struct process *process)
{
    g_autofree char *text = read_entry(process->pid, "stat", NULL);
    const char *name_end = text ? strrchr(text, ')') : NULL;
    if (!name_end || !name_end[1])
        return false;
    g_auto(GStrv) fields = g_strsplit(name_end + 2, " ", FIELD_RESIDENT + 2);
    if (g_strv_length(fields) <= FIELD_RESIDENT)
        return false;
    process->parent = (pid_t)strtol(fields[FIELD_PARENT], NULL, 10);
    for (int i = FIELD_FIRST_TIME; i <= FIELD_LAST_TIME; i++)
        process->ticks += g_ascii_strtod(fields[i], NULL);
    process->pages = g_ascii_strtod(fields[FIELD_RESIDENT], NULL);
    return true;
}

static GArray *all_processes(void)
{
    GArray *all = g_array_new(FALSE, FALSE, sizeof(struct process));
    g_autoptr(GDir) proc = g_dir_open("/proc", 0, NULL);
    for (const char *name; proc && (name = g_dir_read_name(proc));) {
        struct process process = {.pid = (pid_t)strtol(name, NULL, 10)};
        if (process.pid > 0 && read_process(&process))
            g_array_append_val(all, process);
    }
    return all;
}

static GArray *descendants(void)
{
    g_autoptr(GArray) all = all_processes();
    GArray *found = g_array_new(FALSE, FALSE, sizeof(struct process));
    for (unsigned visited = 0; visited <= found->len; visited++) {
        pid_t parent = visited ? g_array_index(found, struct process, visited - 1).pid : getpid();
        for (unsigned i = all->len; i-- > 0;) {
            if (g_array_index(all, struct process, i).parent == parent) {
                g_array_append_val(found, g_array_index(all, struct process, i));
                g_array_remove_index_fast(all, i);
            }
        }
    }
    return found;
}

struct tree_usage tree_measure(void)
{
    struct rusage reaped = {0};
    getrusage(RUSAGE_CHILDREN, &reaped);
    struct tree_usage usage = {(double)(reaped.ru_utime.tv_sec + reaped.ru_stime.tv_sec) +
                               (double)(reaped.ru_utime.tv_usec + reaped.ru_stime.tv_usec) / G_USEC_PER_SEC};
    g_autoptr(GArray) living = descendants();
    for (unsigned i = 0; i < living->len; i++) {
        usage.cpu_s += g_array_index(living, struct process, i).ticks / (double)sysconf(_SC_CLK_TCK);
        usage.resident_bytes += g_array_index(living, struct process, i).pages * getpagesize();
    }
    return usage;
}

bool tree_holds(pid_t keeper, pid_t pid)
{
    for (struct process process = {pid}; read_process(&process); process = (struct process){process.parent})
        if (process.parent == keeper)
            return true;
    return false;
}

void tree_kill(void)
{
    for (pid_t reaped; (reaped = waitpid(-1, NULL, WNOHANG | __WALL)) >= 0;) {
        if (reaped > 0)
            continue;
        g_autoptr(GArray) living = descendants();
        for (unsigned i = 0; i < living->len; i++)
            kill(g_array_index(living, struct process, i).pid, SIGKILL);
        clock_sleep(RETRY_S);
    }
}

static bool bears(pid_t pid, const char *mark)
{
    size_t size = 0;
    g_autofree char *environment = read_entry(pid, "environ", &size);
    for (size_t at = 0; environment && at < size; at += strlen(environment + at) + 1)
        if (g_str_equal(environment + at, mark))
            return true;
    return false;
}

void tree_sweep(const char *slot_dir)
{
    g_autofree char *mark = g_strconcat(TREE_MARK "=", slot_dir, NULL);
    for (int round = 0; round < SWEEP_ROUNDS; round++) {
        g_autoptr(GArray) all = all_processes();
        bool found = false;
        for (unsigned i = 0; i < all->len; i++) {
            pid_t pid = g_array_index(all, struct process, i).pid;
            found |= bears(pid, mark) && kill(pid, SIGKILL) == 0;
        }
        if (!found)
            return;
        clock_sleep(RETRY_S);
    }
}

void tree_sweep_unkept(const char *slot_dir)
{
    g_autofree char *temporary = g_build_filename(slot_dir, FOLDER_TEMPORARY, NULL);
    int lock = access(temporary, F_OK) == 0 ? open(slot_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (lock < 0)
        return;
    if (flock(lock, LOCK_EX | LOCK_NB) == 0)
        tree_sweep(slot_dir);
    close(lock);
}
