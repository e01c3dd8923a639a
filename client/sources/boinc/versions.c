#include "client/sources/boinc/versions.h"

#include <string.h>

#include "client/boinc/app_config.h"
#include "client/boinc/bounds.h"
#include "client/boinc/fields.h"
#include "client/boinc/plan_class.h"
#include "client/devices/devices.h"
#include "client/devices/health.h"
#include "client/settings/rules.h"
#include "client/settings/settings.h"
#include "client/sources/boinc/app_files_watch.h"
#include "client/sources/boinc/boinc_client.h"
#include "client/sources/boinc/estimate.h"
#include "client/sources/boinc/files.h"
#include "client/sources/boinc/project.h"
#include "common/error.h"

enum { BUILTIN_VERSION_NUM = 100 };

/* The search is bound by memory, so it reaches only a small part of a card's peak. */
static const double BUILTIN_CARD_EFFICIENCY = 0.05;

/* For a volunteer's version that states no speed. */
static const double MODEST_FLOPS = 1e10;

double versions_flops(const struct boinc_version *version)
{
    return version->flops > 0 ? version->flops : MODEST_FLOPS;
}

bool versions_anonymous(const struct boinc_project *project)
{
    return project->account->builtin[0] || project->volunteer_versions;
}

static void *same(const void *item, void *data G_GNUC_UNUSED)
{
    return (void *)item;
}

GPtrArray *versions_listed(const struct boinc_project *project)
{
    GPtrArray *listed = g_ptr_array_new();
    g_ptr_array_extend(listed,
                       versions_anonymous(project) ? project->builtin_versions : project->account->versions,
                       same, NULL);
    for (unsigned i = 0; project->volunteer_versions && i < project->volunteer_versions->len; i++) {
        struct boinc_version *version = project->volunteer_versions->pdata[i];
        if (!g_strv_contains((const char *const *)project->account->builtin, version->app_name))
            g_ptr_array_add(listed, version);
    }
    return listed;
}

static void add_builtin(struct boinc_project *project, const char *app, enum boinc_resource resource)
{
    static const char *const PLAN_CLASSES[BOINC_RESOURCES] = {"", "pulsard_nvidia", "pulsard_ati",
                                                              "pulsard_intel_gpu"};
    const GPtrArray *devices = devices_all(project->services->devices);
    double flops = 0, count = 0;
    for (unsigned i = 0; i < devices->len; i++) {
        const struct device *device = devices->pdata[i];
        if (boinc_device_resource(device) == resource && device->present && device_backend(device) &&
            !versions_exclusion(project, app, device)) {
            flops += boinc_device_flops(device) * (device->is_cpu ? 1 : BUILTIN_CARD_EFFICIENCY);
            count++;
        }
    }
    if (count == 0)
        return;
    struct boinc_version *version = boinc_version_create();
    version->origin = BOINC_BUILT_IN;
    version->version_num = BUILTIN_VERSION_NUM;
    version->resource = resource;
    version->avg_ncpus = resource == BOINC_CPU ? 1 : 0.1;
    version->flops = flops / count;
    fields_set_text(&version->app_name, app);
    fields_set_text(&version->user_friendly_name, app);
    fields_set_text(&version->platform, BOINC_PLATFORM);
    fields_set_text(&version->plan_class, PLAN_CLASSES[resource]);
    g_ptr_array_add(project->builtin_versions, version);
}

void versions_update_builtin(struct boinc_project *project)
{
    g_ptr_array_set_size(project->builtin_versions, 0);
    for (char **app = project->account->builtin; *app; app++) {
        for (int resource = BOINC_RESOURCES - 1; resource >= 0; resource--)
            add_builtin(project, *app, resource);
    }
}

/* The one with the same number, plan class and platform, where those are named; or, if `loosely`, the nearest
 * of that application. */
static struct boinc_version *match(const GPtrArray *versions, const char *app, int number,
                                   const char *plan_class, const char *platform, bool loosely)
{
    struct boinc_version *best = NULL;
    int best_score = loosely ? -1 : 2;
    for (unsigned i = 0; versions && i < versions->len; i++) {
        struct boinc_version *version = versions->pdata[i];
        int score = 2 * (strcmp(version->plan_class, plan_class) == 0) + (version->version_num == number);
        bool foreign =
            !loosely && *platform && *version->platform && strcmp(version->platform, platform) != 0;
        if (strcmp(version->app_name, app) == 0 && !foreign && score > best_score) {
            best = version;
            best_score = score;
        }
    }
    return best;
}

const struct boinc_version *versions_choose(const struct boinc_project *project, const char *app,
                                            const struct boinc_job *job)
{
    g_autoptr(GPtrArray) listed = versions_listed(project);
    bool loosely = versions_anonymous(project) || job->version_num == 0;
    return match(listed, app, job->version_num, job->plan_class, job->platform, loosely);
}

const struct boinc_version *versions_find(const struct boinc_task *boinc_task)
{
    const struct boinc_project *project = boinc_task->project;
    const struct boinc_job *job = boinc_task->job;
    const GPtrArray *versions = job->origin == BOINC_FROM_PROJECT ? project->account->versions
                                : job->origin == BOINC_BUILT_IN   ? project->builtin_versions
                                                                  : project->volunteer_versions;
    return match(versions, boinc_task->task->app, job->version_num, job->plan_class, job->platform,
                 job->origin != BOINC_FROM_PROJECT);
}

static void release_files(struct boinc_project *project, const struct boinc_version *version, unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        files_release(project, ((struct boinc_file *)version->files->pdata[i])->name);
}

static bool hold_signed_files(struct boinc_project *project, struct boinc_version *version, GError **error)
{
    for (unsigned i = 0; i < version->files->len; i++) {
        struct boinc_file *file = version->files->pdata[i];
        file->executable |= file->main_program;
        if (!*file->file_signature)
            error_set(error, ERROR_VALUE, "%s is not signed (error %d)", file->name, BOINC_UNSIGNED);
        else if (files_hold(project, file, FILE_DOWNLOAD, false, error))
            continue;
        release_files(project, version, i);
        return false;
    }
    return true;
}

/* Ready tasks would otherwise run files that nobody has checked. */
static bool has_same_files(const struct boinc_version *a, const struct boinc_version *b)
{
    bool same_names = a->files->len == b->files->len;
    for (unsigned i = 0; same_names && i < a->files->len; i++)
        same_names = strcmp(((struct boinc_file *)a->files->pdata[i])->name,
                            ((struct boinc_file *)b->files->pdata[i])->name) == 0;
    return same_names;
}

bool versions_add(struct boinc_project *project, struct boinc_version *version, GError **error)
{
    GPtrArray *versions = project->account->versions;
    struct boinc_version *old = match(versions, version->app_name, version->version_num, version->plan_class,
                                      version->platform, false);
    if (old && !has_same_files(old, version)) {
        error_set(error, ERROR_MISMATCH, "it came before with other files");
    } else if (!old && versions->len >= BOINC_MAX_VERSIONS) {
        error_set(error, ERROR_VALUE, "the project has more than %d versions", BOINC_MAX_VERSIONS);
    } else if (hold_signed_files(project, version, error)) {
        if (old) {
            release_files(project, old, old->files->len);
            g_ptr_array_remove(versions, old);
        }
        g_ptr_array_add(versions, version);
        return true;
    }
    g_prefix_error(error, "version %d of %.100s: ", version->version_num, version->app_name);
    boinc_version_free(version);
    return false;
}

static bool is_obsolete(const struct boinc_project *project, const struct boinc_version *version)
{
    const GPtrArray *versions = project->account->versions;
    bool obsolete = false;
    for (unsigned i = 0; i < versions->len; i++) {
        const struct boinc_version *other = versions->pdata[i];
        obsolete |= other->version_num > version->version_num &&
                    strcmp(other->app_name, version->app_name) == 0 &&
                    strcmp(other->plan_class, version->plan_class) == 0;
    }
    GHashTableIter walk;
    g_hash_table_iter_init(&walk, project->tasks);
    for (void *boinc_task; obsolete && g_hash_table_iter_next(&walk, NULL, &boinc_task);)
        obsolete = versions_find(boinc_task) != version;
    return obsolete;
}

void versions_prune(struct boinc_project *project)
{
    GPtrArray *versions = project->account->versions;
    for (unsigned i = versions->len; i-- > 0;) {
        const struct boinc_version *version = versions->pdata[i];
        if (is_obsolete(project, version)) {
            release_files(project, version, version->files->len);
            g_ptr_array_remove_index(versions, i);
        }
    }
}

void boinc_set_volunteer_versions(struct project *row, GPtrArray *versions)
{
    struct boinc_project *project = project_of(row);
    g_autoptr(GPtrArray) old = project->volunteer_versions;
    project->volunteer_versions = versions;
    for (unsigned i = 0; old && i < old->len; i++)
        release_files(project, old->pdata[i], ((struct boinc_version *)old->pdata[i])->files->len);
    files_reclaim(project);
    for (unsigned i = 0; versions && i < versions->len; i++) {
        const struct boinc_version *version = versions->pdata[i];
        for (unsigned j = 0; j < version->files->len; j++)
            files_hold(project, version->files->pdata[j], FILE_VOLUNTEER, true, NULL);
    }
    boinc_client_wake(project->client);
}

const char *versions_exclusion(const struct boinc_project *project, const char *app,
                               const struct device *device)
{
    struct setting_scope scope = {device->id, device->pci, project->row->url, app};
    return rules_exclusion(project->services->settings, &scope);
}

static const char *misfit(const struct boinc_version *version, const struct device *device)
{
    if (version->resource != boinc_device_resource(device) ||
        (version->resource == BOINC_CPU && !device->is_cpu))
        return "the ready tasks' applications are for another kind of processor";
    if (version->gpu_ram > device->memory_bytes && !device->is_cpu)
        return "the ready tasks' applications need more memory than it has";
    if (version->origin != BOINC_FROM_PROJECT || device->is_cpu)
        return NULL; /* a volunteer's plan class is only a name */
    const char *api = plan_class_api(version->plan_class);
    if (g_strcmp0(api, "opencl") == 0 && !host_api(device, "opencl"))
        return "the ready tasks' applications need OpenCL, which does not list it";
    if (g_strcmp0(api, "cuda") == 0 && !host_api(device, "cuda"))
        return "the ready tasks' applications need CUDA, which does not list it";
    return NULL;
}

bool versions_tied(const struct boinc_task *boinc_task)
{
    const struct task *task = boinc_task->task;
    if (boinc_task->job->origin == BOINC_BUILT_IN || !task->device_name || task->fraction <= 0)
        return false;
    const GPtrArray *devices = devices_all(boinc_task->project->services->devices);
    for (unsigned i = 0; i < devices->len; i++) {
        const struct device *device = devices->pdata[i];
        if (device->present && strcmp(task->device_name, device->name) == 0 &&
            !versions_exclusion(boinc_task->project, task->app, device))
            return true;
    }
    return false;
}

static const char *obstacle(const struct boinc_task *boinc_task, const struct device *device)
{
    const struct task *task = boinc_task->task;
    if (!app_files_watch_is_known(boinc_task->project->app_files))
        return "the folder of the ready tasks' project is being read";
    const char *exclusion = versions_exclusion(boinc_task->project, task->app, device);
    if (exclusion)
        return exclusion;
    if (boinc_task->job->origin == BOINC_BUILT_IN)
        return device_backend(device) ? NULL : "every back end was refused";
    const struct boinc_version *version = versions_find(boinc_task);
    if (!version)
        return "app_info.xml has no version for the ready tasks";
    if (versions_tied(boinc_task) && strcmp(task->device_name, device->name) != 0)
        return "the ready tasks have started on another model of card";
    const char *reason = misfit(version, device);
    return reason ? reason : health_bar(device->health, version->plan_class);
}

/* A server picks a version for the best card of a vendor, and it may not run on the others. Once it has
 * finished a task on a model, a failure there says nothing about that model. */
static bool is_in_doubt(const struct boinc_task *boinc_task, const struct device *device)
{
    const struct task *task = boinc_task->task;
    g_autofree char *version = boinc_task_version_key(task);
    bool failed = health_keeps_failing(device->health, version);
    for (const GSList *at = boinc_task->failed_on; at; at = at->next)
        failed |= strcmp(((const struct device *)at->data)->name, device->name) == 0;
    return failed && !estimate_has_learnt(boinc_task->project->account->speeds, task->app, task->app_version,
                                          device->name);
}

bool versions_has_better_card(const struct boinc_task *boinc_task, const struct device *device)
{
    if (!is_in_doubt(boinc_task, device))
        return false;
    const GPtrArray *devices = devices_all(boinc_task->project->services->devices);
    for (unsigned i = 0; i < devices->len; i++) {
        const struct device *other = devices->pdata[i];
        if (!device_obstacle(other) && !obstacle(boinc_task, other) && !is_in_doubt(boinc_task, other))
            return true;
    }
    return false;
}

const char *versions_unsuitable(const struct boinc_task *boinc_task, const struct device *device)
{
    const char *reason = obstacle(boinc_task, device);
    if (!reason && versions_has_better_card(boinc_task, device))
        return "the ready tasks' applications have failed on this model, so they wait for another card";
    return reason;
}

int versions_cap(const struct boinc_project *project, const char *app)
{
    struct setting_scope scope = {.project = project->row->url, .app = app};
    int ours = settings_int(project->services->settings, "max_concurrent", &scope);
    int theirs = app_config_limit(app_files_watch_config(project->app_files), app);
    return ours && theirs ? MIN(ours, theirs) : MAX(ours, theirs);
}
