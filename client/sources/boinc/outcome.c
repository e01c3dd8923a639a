#include "client/sources/boinc/outcome.h"

#include <math.h>
#include <string.h>

#include "client/boinc/backoff.h"
#include "client/boinc/content.h"
#include "client/boinc/fields.h"
#include "client/devices/devices.h"
#include "client/sources/boinc/boinc_client.h"
#include "client/sources/boinc/estimate.h"
#include "client/sources/boinc/files.h"
#include "client/sources/boinc/jobs.h"
#include "client/sources/boinc/project.h"
#include "client/sources/boinc/transfer.h"
#include "client/sources/boinc/trickles.h"
#include "client/store/store.h"
#include "common/clock.h"
#include "common/log.h"

double outcome_used_s(const struct task *task)
{
    return estimate_used(&task->times, task_sharers(task, 1));
}

void outcome_note(struct boinc_task *boinc_task)
{
    struct boinc_project *project = boinc_task->project;
    struct boinc_account *account = project->account;
    const struct task *task = boinc_task->task;
    struct pace *pace = &project->pace;
    trickles_drop_down(boinc_task);
    if (task->outcome == TASK_DONE) {
        pace->bad_tasks = pace->fresh_bad_tasks = 0;
        pace->bad_tasks_until = 0;
    } else if (task->outcome == TASK_FAILED) {
        pace->bad_tasks++;
        pace->bad_tasks_until =
            clock_now() +
            backoff_after_contact(++pace->fresh_bad_tasks, project_retry_unit(project), g_random_double());
    }
    const struct device *device =
        task->device_id ? devices_find(project->services->devices, task->device_id) : NULL;
    if (!device)
        return;
    double now = project_server_time(project), used_s = outcome_used_s(task);
    account->usage =
        fetch_decay(account->usage, now - account->usage_time) + used_s * boinc_device_flops(device);
    account->usage_time = now;
    if (task->outcome == TASK_DONE)
        estimate_learn(account->speeds, task->app, task->app_version, device->name, boinc_task->job->guess_s,
                       used_s);
    project_save(project);
}

static void cancel_uploads(struct boinc_task *boinc_task)
{
    for (unsigned i = 0; i < boinc_task->uploads->len; i++)
        transfer_cancel(boinc_task->uploads->pdata[i]);
    g_ptr_array_set_size(boinc_task->uploads, 0);
}

static void await_report(struct boinc_task *boinc_task, enum boinc_state state, int status)
{
    cancel_uploads(boinc_task);
    boinc_task->job->state = state;
    boinc_task->job->exit_status = status;
    boinc_task->finished_at = clock_now();
    jobs_save(boinc_task);
    boinc_client_wake(boinc_task->project->client);
}

static void report_if_all_sent(struct boinc_task *boinc_task)
{
    for (unsigned i = 0; i < boinc_task->uploads->len; i++) {
        if (boinc_task->uploads->pdata[i])
            return;
    }
    /* The server may have had no work only because it limits the tasks that a host holds. */
    struct pace *pace = &boinc_task->project->pace;
    pace->dry[boinc_task->job->resource] = 0;
    pace->dry_until[boinc_task->job->resource] = 0;
    if (boinc_task->task->outcome == TASK_DONE)
        await_report(boinc_task, BOINC_STATE_UPLOADED, 0);
    else
        await_report(boinc_task, BOINC_STATE_COMPUTE_ERROR, boinc_task->task->exit_code);
}

struct sent_file {
    struct pool *pool;
    char *path;
};

static void remove_sent(void *data)
{
    g_autofree struct sent_file *sent = data;
    pool_remove(sent->pool, sent->path);
    g_free(sent->path);
}

/* An application uploads early to spare the disk. */
static void remove_when_noted(const struct boinc_project *project, const struct boinc_file *file)
{
    struct sent_file sent = {project->services->pool, content_early_path(project->dir, file->name)};
    store_then(project->services->store, remove_sent, g_memdup2(&sent, sizeof sent));
}

/* The result can no longer be whole, so a task that is unfinished is ended too. */
static void give_up(struct boinc_task *boinc_task, enum boinc_state state, int status)
{
    if (boinc_task->delivered) {
        await_report(boinc_task, state, status);
        return;
    }
    cancel_uploads(boinc_task);
    boinc_task->job->state = state;
    boinc_task->job->exit_status = BOINC_UPLOAD_FAILED;
    jobs_save(boinc_task);
    jobs_abort(boinc_task, BOINC_UPLOAD_FAILED, boinc_task->job->message);
}

static void uploaded(const struct boinc_file *sent, int code, const char *problem, void *data)
{
    struct boinc_task *boinc_task = data;
    unsigned index = 0;
    while (strcmp(((struct boinc_file *)boinc_task->job->outputs->pdata[index])->name, sent->name) != 0)
        index++;
    struct boinc_file *file = boinc_task->job->outputs->pdata[index];
    boinc_task->uploads->pdata[index] = NULL;
    if (code == 0) {
        file->uploaded = true;
        file->nbytes = sent->nbytes;
        fields_set_text(&file->md5_cksum, sent->md5_cksum);
        jobs_save(boinc_task);
        if (file->early)
            remove_when_noted(boinc_task->project, file);
    } else if (code != BOINC_FILE_MISSING || !file->optional) {
        g_autofree char *message =
            g_strdup_printf("cannot upload %s: %s (error %d)", file->name, problem, code);
        log_warning("%s: %s", boinc_task->task->name, message);
        fields_set_text(&boinc_task->job->message, message);
        bool refused = code == BOINC_UPLOAD_FAILED;
        give_up(boinc_task, refused ? BOINC_STATE_UPLOAD_FAILED : BOINC_STATE_COMPUTE_ERROR,
                refused ? code : 0);
        return;
    }
    if (boinc_task->delivered)
        report_if_all_sent(boinc_task);
}

/* Of a task that has not succeeded, only what its application has handed over is wanted. */
static void upload_outputs(struct boinc_task *boinc_task)
{
    for (unsigned i = 0; i < boinc_task->job->outputs->len; i++) {
        const struct boinc_file *file = boinc_task->job->outputs->pdata[i];
        if (file->uploaded || (!file->early && boinc_task->task->outcome != TASK_DONE))
            continue;
        g_ptr_array_set_size(boinc_task->uploads, (int)boinc_task->job->outputs->len);
        if (!boinc_task->uploads->pdata[i])
            boinc_task->uploads->pdata[i] = upload_start(boinc_task->project, file, uploaded, boinc_task);
    }
    if (boinc_task->delivered)
        report_if_all_sent(boinc_task);
}

void outcome_upload_early(struct boinc_task *boinc_task, const char *name)
{
    for (unsigned i = 0; name && i < boinc_task->job->outputs->len; i++) {
        struct boinc_file *file = boinc_task->job->outputs->pdata[i];
        if (!file->early && strcmp(file->name, name) == 0) {
            file->early = true;
            jobs_save(boinc_task);
        }
    }
    if (!boinc_task->task->outcome && boinc_task->job->state == BOINC_STATE_NEW)
        upload_outputs(boinc_task);
}

void outcome_deliver(struct boinc_task *boinc_task)
{
    const struct task *task = boinc_task->task;
    const struct boinc_job *job = boinc_task->job;
    if (boinc_task->delivered || !trickles_salvage(boinc_task))
        return;
    boinc_task->delivered = true;
    pool_remove(boinc_task->project->services->pool, task->dir);
    if (job->state != BOINC_STATE_NEW)
        await_report(boinc_task, job->state, job->exit_status);
    else if (task->outcome != TASK_ABORTED)
        upload_outputs(boinc_task);
    else
        await_report(boinc_task, BOINC_STATE_ABORTED,
                     job->exit_status ? job->exit_status : BOINC_ABORTED_BY_USER);
}

void outcome_withdraw(struct boinc_task *boinc_task)
{
    if (boinc_task->delivered && boinc_task->finished_at == 0)
        await_report(boinc_task, BOINC_STATE_ABORTED, BOINC_ABORTED_BY_PROJECT);
}

void outcome_retire(struct boinc_task *boinc_task)
{
    struct boinc_project *project = boinc_task->project;
    struct task *task = boinc_task->task;
    cancel_uploads(boinc_task);
    for (unsigned i = 0; i < boinc_task->files->len; i++)
        files_release(project, boinc_task->files->pdata[i]);
    task->exit_code = boinc_task->job->exit_status; /* as it was reported, for the observers */
    g_hash_table_steal(project->tasks, task);
    queue_retire(project->services->queue, task);
    jobs_forget(boinc_task);
}
