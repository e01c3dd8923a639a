#include "client/sources/boinc/jobs.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "client/base/values.h"
#include "client/boinc/bounds.h"
#include "client/boinc/fields.h"
#include "client/scheduler/dispatch.h"
#include "client/sources/boinc/builtin.h"
#include "client/sources/boinc/files.h"
#include "client/sources/boinc/outcome.h"
#include "client/sources/boinc/project.h"
#include "client/sources/boinc/transfer.h"
#include "client/sources/boinc/versions.h"
#include "common/clock.h"
#include "common/error.h"
#include "common/file.h"
#include "common/log.h"

struct staging {
    struct boinc_project *project;
    int64_t task;
    char *task_dir, *project_dir;
    char **links, **outputs;
    GError *error;
};

static struct boinc_task *enter(struct boinc_project *project, struct task *task, struct boinc_job *job)
{
    struct boinc_task *boinc_task = g_new(struct boinc_task, 1);
    *boinc_task = (struct boinc_task){.project = project,
                                      .task = task,
                                      .job = job,
                                      .files = g_ptr_array_new(),
                                      .uploads = g_ptr_array_new(),
                                      .stored_up = job->trickles_up,
                                      .stored_down = job->trickles_down};
    g_hash_table_insert(project->tasks, task, boinc_task);
    return boinc_task;
}

void jobs_forget(void *data)
{
    struct boinc_task *boinc_task = data;
    for (unsigned i = 0; i < boinc_task->uploads->len; i++)
        transfer_cancel(boinc_task->uploads->pdata[i]);
    g_ptr_array_unref(boinc_task->uploads);
    g_ptr_array_unref(boinc_task->files);
    g_slist_free(boinc_task->failed_on);
    boinc_job_free(boinc_task->job);
    g_free(boinc_task);
}

void jobs_pack(struct boinc_task *boinc_task)
{
    json_t *object = json_object();
    boinc_job_to_json(boinc_task->job, object);
    task_set_source_data(boinc_task->task, object);
}

void jobs_save(struct boinc_task *boinc_task)
{
    jobs_pack(boinc_task);
    queue_save(boinc_task->project->services->queue, boinc_task->task);
}

static void fail(struct boinc_task *boinc_task, enum boinc_state state, int status, const char *reason)
{
    boinc_task->job->state = state;
    boinc_task->job->exit_status = status;
    jobs_pack(boinc_task);
    queue_end(boinc_task->project->services->queue, boinc_task->task, TASK_FAILED, reason);
}

void jobs_lose_file(struct boinc_task *boinc_task, const char *name, int code, const char *problem)
{
    g_autofree char *reason = g_strdup_printf("cannot download %s: %s (error %d)", name, problem, code);
    if (boinc_task->task->phase == TASK_FETCHING)
        fail(boinc_task, BOINC_STATE_DOWNLOADING, BOINC_DOWNLOAD_FAILED, reason);
}

void jobs_abort(struct boinc_task *boinc_task, enum boinc_code status, const char *reason)
{
    if (boinc_task->task->outcome || boinc_task->aborting)
        return;
    boinc_task->aborting = true;
    boinc_task->job->exit_status = status;
    jobs_save(boinc_task);
    dispatch_abort(boinc_task->project->services->dispatch, boinc_task->task, reason);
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
        builtin_stage(staging->task_dir, staging->project_dir, staging->links, staging->outputs,
                      &staging->error);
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
        ((struct boinc_task *)g_hash_table_lookup(project->tasks, task))->staging = STAGING_FAILED;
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
static bool need_all(struct boinc_task *boinc_task, const GPtrArray *files)
{
    bool present = true;
    for (unsigned i = 0; i < files->len; i++)
        present &= files_need(boinc_task, ((struct boinc_file *)files->pdata[i])->name);
    return present;
}

void jobs_advance(struct boinc_task *boinc_task)
{
    const struct boinc_job *job = boinc_task->job;
    if (boinc_task->task->phase != TASK_FETCHING || boinc_task->staging == STAGING_NOW)
        return;
    const struct boinc_version *version =
        job->origin == BOINC_FROM_PROJECT ? versions_find(boinc_task) : NULL;
    bool ready = need_all(boinc_task, job->inputs);
    ready &= need_all(boinc_task, job->outputs);
    ready &= !version || need_all(boinc_task, version->files);
    if (!ready)
        return;
    if (boinc_task->task->started > 0) { /* its folder and its outputs hold work */
        queue_move(boinc_task->project->services->queue, boinc_task->task, TASK_READY);
        return;
    }
    g_autoptr(GStrvBuilder) outputs = g_strv_builder_new();
    for (unsigned i = 0; i < job->outputs->len; i++)
        g_strv_builder_add(outputs, ((struct boinc_file *)job->outputs->pdata[i])->name);
    struct staging *staging = g_new(struct staging, 1);
    *staging = (struct staging){
        .project = project_keep(boinc_task->project),
        .task = boinc_task->task->id,
        .task_dir = g_strdup(boinc_task->task->dir),
        .project_dir = g_strdup(boinc_task->project->dir),
        .links = job->origin == BOINC_BUILT_IN ? builtin_file_names(job) : NULL,
        .outputs = g_strv_builder_end(outputs),
    };
    boinc_task->staging = STAGING_NOW;
    boinc_task->staged_at = clock_now();
    pool_run(boinc_task->project->services->pool, stage, staged, staging);
}

static bool hold_files(struct boinc_task *boinc_task, const GPtrArray *files, enum file_role role,
                       GError **error)
{
    if (files->len > BOINC_MAX_FILES)
        return error_set(error, ERROR_VALUE, "it has more than %d files", BOINC_MAX_FILES);
    for (unsigned i = 0; i < files->len; i++) {
        struct boinc_file *file = files->pdata[i];
        if (role == FILE_DOWNLOAD ? !boinc_input_check(file, error) : !boinc_file_check(file, error))
            return false;
        if (!files_hold(boinc_task->project, file, role, boinc_task->task->phase != TASK_FETCHING, error))
            return false;
        g_ptr_array_add(boinc_task->files, file->name);
    }
    return true;
}

static bool hold_all_files(struct boinc_task *boinc_task, GError **error)
{
    return hold_files(boinc_task, boinc_task->job->inputs, FILE_DOWNLOAD, error) &&
           hold_files(boinc_task, boinc_task->job->outputs, FILE_OUTPUT, error);
}

static void set_dir(struct boinc_task *boinc_task)
{
    g_free(boinc_task->task->dir);
    boinc_task->task->dir =
        g_strdup_printf("%s/slots/%" PRId64, boinc_task->project->services->state_dir, boinc_task->task->id);
}

void jobs_restore(struct boinc_project *project, struct task *task)
{
    json_auto_t *stored = task_source_data(task);
    struct boinc_task *boinc_task = enter(project, task, boinc_job_from_json(stored));
    g_autoptr(GError) error = NULL;
    set_dir(boinc_task);
    if (hold_all_files(boinc_task, &error))
        jobs_advance(boinc_task);
    else if (!task->outcome)
        fail(boinc_task, BOINC_STATE_DOWNLOADING, BOINC_DOWNLOAD_FAILED, error->message);
    outcome_upload_early(boinc_task, NULL);
}

static void bind_version(struct boinc_job *job, const struct boinc_version *version)
{
    double flops = versions_flops(version);
    job->origin = version->origin;
    job->resource = version->resource;
    job->guess_s = CLAMP(job->rsc_fpops_est / flops * version->gpu_usage, 1, 1e9);
    job->time_limit_s = version->origin == BOINC_BUILT_IN ? 0 : job->rsc_fpops_bound / flops;
    if (job->version_num == 0) { /* an old server names no version */
        job->version_num = version->version_num;
        fields_set_text(&job->plan_class, version->plan_class);
    }
}

static bool prepare_to_run(struct task *task, struct boinc_job *job, const struct boinc_version *version,
                           GError **error)
{
    if (!version)
        return error_set(error, ERROR_MISMATCH, "there is no version %s of its application",
                         task->app_version);
    if (strlen(job->command_line) > BOINC_MAX_TEXT_BYTES) {
        fields_set_text(&job->command_line, "");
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
    struct boinc_task *boinc_task = enter(project, task, job);
    task->deadline = deadline;
    queue_add(project->services->queue, task, TASK_FETCHING);
    set_dir(boinc_task);

    g_autoptr(GError) error = NULL;
    if (refusal) {
        fail(boinc_task, BOINC_STATE_DOWNLOADING, BOINC_DOWNLOAD_FAILED, refusal->message);
    } else if (!prepare_to_run(task, job, version, &error)) {
        fail(boinc_task, BOINC_STATE_COMPUTE_ERROR, BOINC_CANNOT_START, error->message);
    } else if (!hold_all_files(boinc_task, &error)) {
        fail(boinc_task, BOINC_STATE_DOWNLOADING, BOINC_DOWNLOAD_FAILED, error->message);
    } else {
        jobs_save(boinc_task);
        jobs_advance(boinc_task);
    }
}
