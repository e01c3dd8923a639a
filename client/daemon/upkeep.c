#include "client/daemon/upkeep.h"

#include <string.h>
#include <unistd.h>

#include "client/base/pool.h"
#include "client/base/state_dir.h"
#include "client/base/values.h"
#include "client/boinc/url.h"
#include "client/core/queue.h"
#include "client/devices/devices.h"
#include "client/keeper/tree.h"
#include "client/store/store.h"
#include "common/checkpoint_files.h"
#include "common/file.h"

#define HOLDER "disk"

/* A task's id, and for a checkpoint what common/checkpoint_files.h adds to it. The temporaries of 0.1.0
 * end in ".tmp". */
static bool is_task_name(const char *name)
{
    static const char *const suffixes[] = {"", CHECKPOINT_PREVIOUS, FILE_TEMPORARY, ".tmp", NULL};
    return *name >= '1' && *name <= '9' && g_strv_contains(suffixes, name + strspn(name, "0123456789"));
}

/* A local task has no slot, but may have the id of a project's task that a crash kept from being stored. */
static void sweep(const struct services *services, const char *name, bool slots)
{
    g_autofree char *folder = g_build_filename(services->state_dir, name, NULL);
    g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);
    for (const char *entry; dir && (entry = g_dir_read_name(dir));) {
        if (!is_task_name(entry))
            continue;
        g_autofree char *path = g_build_filename(folder, entry, NULL);
        if (slots)
            tree_sweep_unkept(path); /* its task may never start again */
        const struct task *task = queue_find(services->queue, g_ascii_strtoll(entry, NULL, 10));
        bool owned = task && !(slots && g_str_equal(task->project->url, PROJECT_LOCAL));
        if (!owned)
            pool_remove_now(path);
    }
}

static void remove_downloads(const char *folder)
{
    g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);
    for (const char *entry; dir && (entry = g_dir_read_name(dir));) {
        g_autofree char *path = g_build_filename(folder, entry, NULL);
        if (g_str_has_suffix(entry, ".plain") || g_str_has_suffix(entry, ".packed"))
            unlink(path);
    }
    rmdir(folder);
}

/* An attached project sweeps its own folder. */
static void sweep_transfers(const struct services *services)
{
    const GPtrArray *projects = queue_projects(services->queue);
    g_autoptr(GHashTable) owned = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (unsigned i = 0; i < projects->len; i++) {
        const struct project *project = projects->pdata[i];
        if (!g_str_equal(project->url, PROJECT_LOCAL))
            g_hash_table_add(owned, url_folder_name(project->url));
    }
    g_autofree char *folder = g_build_filename(services->state_dir, "transfers", NULL);
    g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);
    for (const char *entry; dir && (entry = g_dir_read_name(dir));) {
        g_autofree char *path = g_build_filename(folder, entry, NULL);
        if (!g_hash_table_contains(owned, entry))
            remove_downloads(path);
    }
}

/* Tasks that ran into the fault need not sit out their wait. */
static void end_deferrals(struct queue *queue)
{
    g_autoptr(GPtrArray) tasks = queue_front(queue, G_MAXUINT);
    for (unsigned i = 0; i < tasks->len; i++) {
        struct task *task = tasks->pdata[i];
        if (task->not_before > 0)
            queue_defer(queue, task, 0, task->deferral);
    }
}

static void review(void *data)
{
    struct services *services = data;
    queue_keep_records(services->queue, settings_int(services->settings, "keep_records", NULL));
    store_set_timeout(services->store, settings_real(services->settings, "disk_stall_seconds", NULL));
    g_autofree char *trouble = store_trouble(services->store);
    const GPtrArray *devices = devices_all(services->devices);
    for (unsigned i = 0; i < devices->len; i++) {
        struct device *device = devices->pdata[i];
        if (g_strcmp0(values_get_text(device->holds, HOLDER, NULL), trouble) == 0)
            continue;
        if (!trouble)
            end_deferrals(services->queue);
        devices_hold(services->devices, device, HOLDER, trouble);
    }
}

void *upkeep_start(struct services *services, GError **error G_GNUC_UNUSED)
{
    sweep(services, STATE_CHECKPOINTS, false);
    sweep(services, "slots", true);
    sweep_transfers(services);
    devices_observe(services->devices, review, services);
    store_observe(services->store, review, services);
    review(services);
    return services;
}

void upkeep_stop(void *module)
{
    struct services *services = module;
    store_observe(services->store, NULL, NULL);
    devices_unobserve(services->devices, review, services);
}
