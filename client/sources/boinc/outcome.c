/* A task's way from its outcome to the server's acknowledgement. */
#include <math.h>
#include <string.h>

#include "client/boinc/backoff.h"
#include "client/boinc/fields.h"
#include "client/devices/devices.h"
#include "client/sources/boinc/estimate.h"
#include "client/sources/boinc/state.h"
#include "client/sources/boinc/transfer.h"
#include "common/clock.h"
#include "common/log.h"

double outcome_used_s(const struct task *task)
{
    return estimate_used(&task->times,
                         task->shared_span_s > 0 ? task->sharer_seconds / task->shared_span_s : 1);
}

void outcome_note(struct held *held)
{
    struct boinc_project *project = held->project;
    struct boinc_account *account = project->account;
    const struct task *task = held->task;
    struct pace *pace = &project->pace;
    if (task->outcome == TASK_DONE) {
        pace->bad_tasks = 0;
        pace->bad_tasks_until = 0;
    } else if (task->outcome == TASK_FAILED) {
        pace->bad_tasks_until =
            clock_now() +
            backoff_after_contact(++pace->bad_tasks, project_retry_unit(project), g_random_double());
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
        estimate_learn(account->speeds, task->app, task->app_version, device->name, held->job->guess_s,
                       used_s);
    project_save(project);
}

static void cancel_uploads(struct held *held)
{
    for (unsigned i = 0; i < held->uploads->len; i++)
        transfer_cancel(held->uploads->pdata[i]);
    g_ptr_array_set_size(held->uploads, 0);
}

static void await_report(struct held *held, enum boinc_state state, int status)
{
    cancel_uploads(held);
    held->job->state = state;
    held->job->exit_status = status;
    held->finished_at = clock_now();
    jobs_save(held);
    hub_wake(held->project->hub);
}

static void report_if_all_sent(struct held *held)
{
    for (unsigned i = 0; i < held->uploads->len; i++) {
        if (held->uploads->pdata[i])
            return;
    }
    await_report(held, BOINC_STATE_UPLOADED, 0);
}

static void uploaded(const struct boinc_file *sent, int code, const char *problem, void *data)
{
    struct held *held = data;
    unsigned index = 0;
    while (strcmp(((struct boinc_file *)held->job->outputs->pdata[index])->name, sent->name) != 0)
        index++;
    struct boinc_file *file = held->job->outputs->pdata[index];
    held->uploads->pdata[index] = NULL;
    if (code == 0) {
        file->uploaded = true;
        file->nbytes = sent->nbytes;
        shape_set_text(&file->md5_cksum, sent->md5_cksum);
        jobs_save(held);
    } else if (code != BOINC_FILE_MISSING || !file->optional) {
        g_autofree char *message =
            g_strdup_printf("cannot upload %s: %s (error %d)", file->name, problem, code);
        log_warning("%s: %s", held->task->name, message);
        shape_set_text(&held->job->message, message);
        bool refused = code == BOINC_UPLOAD_FAILED;
        await_report(held, refused ? BOINC_STATE_UPLOAD_FAILED : BOINC_STATE_COMPUTE_ERROR,
                     refused ? code : 0);
        return;
    }
    report_if_all_sent(held);
}

static void upload_outputs(struct held *held)
{
    for (unsigned i = 0; i < held->job->outputs->len; i++) {
        const struct boinc_file *file = held->job->outputs->pdata[i];
        g_ptr_array_add(held->uploads,
                        file->uploaded ? NULL : upload_start(held->project, file, uploaded, held));
    }
    report_if_all_sent(held);
}

void outcome_deliver(struct held *held)
{
    const struct task *task = held->task;
    const struct boinc_job *job = held->job;
    if (held->delivered)
        return;
    held->delivered = true;
    pool_remove(held->project->services->pool, task->dir);
    if (job->state != BOINC_STATE_NEW)
        await_report(held, job->state, job->exit_status);
    else if (task->outcome == TASK_DONE)
        upload_outputs(held);
    else if (task->outcome == TASK_FAILED)
        await_report(held, BOINC_STATE_COMPUTE_ERROR, task->exit_code);
    else
        await_report(held, BOINC_STATE_ABORTED, job->exit_status ? job->exit_status : BOINC_ABORTED_BY_USER);
}

void outcome_retire(struct held *held)
{
    struct boinc_project *project = held->project;
    struct task *task = held->task;
    cancel_uploads(held);
    for (unsigned i = 0; i < held->files->len; i++)
        files_release(project, held->files->pdata[i]);
    g_hash_table_steal(project->held, task);
    queue_retire(project->services->queue, task);
    jobs_forget(held);
}
