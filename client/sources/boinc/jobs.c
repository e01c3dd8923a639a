/* A task's way from the server's reply to the device. */
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "client/base/values.h"
#include "client/boinc/bounds.h"
#include "client/boinc/fields.h"
#include "client/scheduler/dispatch.h"
#include "client/sources/boinc/builtin.h"
#include "client/sources/boinc/state.h"
#include "client/sources/boinc/transfer.h"
#include "common/clock.h"
#include "common/error.h"
#include "common/file.h"
#include "common/log.h"

/* For a volunteer's version that states no speed. */
static const double MODEST_FLOPS = 1e10;

struct staging {
    struct boinc_project *project;
    int64_t task;
    char *task_dir, *project_dir;
    char **links, **outputs;
    GError *error;
};

static struct held *enter(struct boinc_project *project, struct task *task, struct boinc_job *job)
{
    struct held *held = g_new(struct held, 1);
    *held = (struct held){.project = project,
                          .task = task,
                          .job = job,
                          .files = g_ptr_array_new(),
                          .uploads = g_ptr_array_new()};
    g_hash_table_insert(project->held, task, held);
    return held;
}

void jobs_forget(void *data)
{
    struct held *held = data;
    for (unsigned i = 0; i < held->uploads->len; i++)
        transfer_cancel(held->uploads->pdata[i]);
    g_ptr_array_unref(held->uploads);
    g_ptr_array_unref(held->files);
    boinc_job_free(held->job);
    g_free(held);
}

void jobs_pack(struct held *held)
{
    json_t *object = json_object();
    boinc_job_to_json(held->job, object);
    task_set_source_data(held->task, object);
}

void jobs_save(struct held *held)
{
    jobs_pack(held);
    queue_save(held->project->services->queue, held->task);
}

static void fail(struct held *held, enum boinc_state state, int status, const char *reason)
{
    held->job->state = state;
    held->job->exit_status = status;
    jobs_pack(held);
    queue_end(held->project->services->queue, held->task, TASK_FAILED, reason);
}

void jobs_lose_file(struct held *held, const char *name, int code, const char *problem)
{
    g_autofree char *reason = g_strdup_printf("cannot download %s: %s (error %d)", name, problem, code);
    if (held->task->phase == TASK_FETCHING)
        fail(held, BOINC_STATE_DOWNLOADING, BOINC_DOWNLOAD_FAILED, reason);
}

void jobs_abort(struct held *held, enum boinc_code status, const char *reason)
{
    if (held->task->outcome || held->aborting)
        return;
    held->aborting = true;
    held->job->exit_status = status;
    jobs_save(held);
    dispatch_abort(held->project->services->dispatch, held->task, reason);
}

static void stage(void *data)
{
    struct staging *staging = data;
    /* The search would take a leftover for a result that it has written already. But if an application has
     * a slot, a crash has undone only the note of its start, and the outputs go with its checkpoint. */
    bool begun = !staging->links && access(staging->task_dir, F_OK) == 0;
    for (char **name = staging->outputs; *name && !begun; name++) {
        g_autofree char *path = g_build_filename(staging->project_dir, *name, NULL);
        unlink(path);
    }
    if (!file_make_folder(staging->project_dir, 0755))
        error_system(&staging->error, "cannot make %s", staging->project_dir);
    else if (staging->links)
        builtin_stage(staging->task_dir, staging->project_dir, staging->links, &staging->error);
}

static void staged(void *data)
{
    g_autofree struct staging *staging = data;
    struct boinc_project *project = staging->project;
    struct services *services = project->services;
    struct task *task = project_release(project) ? queue_find(services->queue, staging->task) : NULL;
    if (!task || task->outcome) {
        pool_remove(services->pool, staging->task_dir);
    } else {
        /* After a fault of the disk, the next steering tries again. */
        ((struct held *)g_hash_table_lookup(project->held, task))->staging = STAGING_FAILED;
        if (staging->error)
            log_warning("%s: %s", task->name, staging->error->message);
        else
            queue_move(project->services->queue, task, TASK_READY);
    }
    g_clear_error(&staging->error);
    g_strfreev(staging->links);
    g_strfreev(staging->outputs);
    g_free(staging->task_dir);
    g_free(staging->project_dir);
}

/* Asks for all of them, so that they come in parallel. */
static bool need_all(struct held *held, const GPtrArray *files)
{
    bool present = true;
    for (unsigned i = 0; i < files->len; i++)
        present &= files_need(held, ((struct boinc_file *)files->pdata[i])->name);
    return present;
}

void jobs_advance(struct held *held)
{
    const struct boinc_job *job = held->job;
    if (held->task->phase != TASK_FETCHING || held->staging == STAGING_NOW)
        return;
    const struct boinc_version *version = job->origin == BOINC_FROM_PROJECT ? versions_find(held) : NULL;
    bool ready = need_all(held, job->inputs);
    ready &= need_all(held, job->outputs);
    ready &= !version || need_all(held, version->files);
    if (!ready)
        return;
    if (held->task->started > 0) { /* its folder and its outputs hold work */
        queue_move(held->project->services->queue, held->task, TASK_READY);
        return;
    }
    g_autoptr(GStrvBuilder) outputs = g_strv_builder_new();
    for (unsigned i = 0; i < job->outputs->len; i++)
        g_strv_builder_add(outputs, ((struct boinc_file *)job->outputs->pdata[i])->name);
    struct staging *staging = g_new(struct staging, 1);
    *staging = (struct staging){
        .project = project_keep(held->project),
        .task = held->task->id,
        .task_dir = g_strdup(held->task->dir),
        .project_dir = g_strdup(held->project->dir),
        .links = job->origin == BOINC_BUILT_IN ? builtin_file_names(job) : NULL,
        .outputs = g_strv_builder_end(outputs),
    };
    held->staging = STAGING_NOW;
    held->staged_at = clock_now();
    pool_run(held->project->services->pool, stage, staged, staging);
}

/* Applications look for their libraries in the project's folder and in the slot. */
static bool names_library(const char *name)
{
    return strstr(name, ".so") && g_regex_match_simple("\\.so(\\.[0-9].*)?$", name, G_REGEX_RAW, 0);
}

static bool hold_files(struct held *held, const GPtrArray *files, enum file_role role, GError **error)
{
    if (files->len > BOINC_MAX_FILES)
        return error_set(error, ERROR_VALUE, "it has more than %d files", BOINC_MAX_FILES);
    for (unsigned i = 0; i < files->len; i++) {
        struct boinc_file *file = files->pdata[i];
        if (!boinc_file_check(file, error))
            return false;
        bool is_code = file->executable || names_library(file->name) || names_library(file->open_name);
        if (role == FILE_DOWNLOAD && is_code && !*file->file_signature)
            return error_set(error, ERROR_VALUE, "%s is a program, and is not signed (error %d)", file->name,
                             BOINC_UNSIGNED);
        if (!files_hold(held->project, file, role, held->task->phase != TASK_FETCHING, error))
            return false;
        g_ptr_array_add(held->files, file->name);
    }
    return true;
}

static bool hold_all_files(struct held *held, GError **error)
{
    return hold_files(held, held->job->inputs, FILE_DOWNLOAD, error) &&
           hold_files(held, held->job->outputs, FILE_OUTPUT, error);
}

static void set_dir(struct held *held)
{
    g_free(held->task->dir);
    held->task->dir =
        g_strdup_printf("%s/slots/%" PRId64, held->project->services->state_dir, held->task->id);
}

void jobs_restore(struct boinc_project *project, struct task *task)
{
    json_auto_t *stored = task_source_data(task);
    struct held *held = enter(project, task, boinc_job_from_json(stored));
    g_autoptr(GError) error = NULL;
    set_dir(held);
    if (hold_all_files(held, &error))
        jobs_advance(held);
    else if (!task->outcome)
        fail(held, BOINC_STATE_DOWNLOADING, BOINC_DOWNLOAD_FAILED, error->message);
}

static void bind_version(struct boinc_job *job, const struct boinc_version *version)
{
    double flops = version->flops > 0 ? version->flops : MODEST_FLOPS;
    job->origin = version->origin;
    job->resource = version->resource;
    job->guess_s = CLAMP(job->rsc_fpops_est / flops * version->gpu_usage, 1, 1e9);
    job->time_limit_s = version->origin == BOINC_BUILT_IN ? 0 : job->rsc_fpops_bound / flops;
    if (job->version_num == 0) { /* an old server names no version */
        job->version_num = version->version_num;
        shape_set_text(&job->plan_class, version->plan_class);
    }
}

static bool prepare_to_run(struct task *task, struct boinc_job *job, const struct boinc_version *version,
                           GError **error)
{
    if (!version)
        return error_set(error, ERROR_MISMATCH, "there is no version %s of its application",
                         task->app_version);
    if (strlen(job->command_line) > BOINC_MAX_TEXT_BYTES) {
        shape_set_text(&job->command_line, "");
        return error_set(error, ERROR_VALUE, "its command line is longer than %d bytes",
                         BOINC_MAX_TEXT_BYTES);
    }
    if (version->origin != BOINC_BUILT_IN) {
        values_replace(&task->runner, BOINC_RUNNER_SLOT);
        task->memory_bytes = version->gpu_ram;
        if (version->origin == BOINC_FROM_PROJECT) /* for any other, the server rescales it */
            task_set_extra(task, "fpops_est", values_real(job->rsc_fpops_est));
        return true;
    }
    char **args = builtin_arguments(job, error);
    if (args) {
        g_strfreev(task->args);
        task->args = args;
    }
    return args != NULL;
}

void jobs_accept(struct boinc_project *project, const char *name, const char *app, double deadline,
                 struct boinc_job *job, const GError *refusal)
{
    const struct boinc_version *version = versions_choose(project, app, job);
    if (version)
        bind_version(job, version);
    g_autofree char *label = boinc_version_label(job->version_num, job->plan_class);
    struct task *task =
        task_create(project->row, name, app, job->origin == BOINC_BUILT_IN ? PACKAGE_VERSION : label);
    struct held *held = enter(project, task, job);
    task->deadline = deadline;
    queue_add(project->services->queue, task, TASK_FETCHING);
    set_dir(held);

    g_autoptr(GError) error = NULL;
    if (refusal) {
        fail(held, BOINC_STATE_DOWNLOADING, BOINC_DOWNLOAD_FAILED, refusal->message);
    } else if (!prepare_to_run(task, job, version, &error)) {
        fail(held, BOINC_STATE_COMPUTE_ERROR, BOINC_CANNOT_START, error->message);
    } else if (!hold_all_files(held, &error)) {
        fail(held, BOINC_STATE_DOWNLOADING, BOINC_DOWNLOAD_FAILED, error->message);
    } else {
        jobs_save(held);
        jobs_advance(held);
    }
}
