/* How the daemon reaches BOINC projects: the methods of boinc_source, and most functions of boinc.h. */
#include <math.h>
#include <string.h>

#include "client/base/values.h"
#include "client/boinc/bounds.h"
#include "client/boinc/fields.h"
#include "client/devices/devices.h"
#include "client/settings/settings.h"
#include "client/sources/boinc/app_files_watch.h"
#include "client/sources/boinc/attach.h"
#include "client/sources/boinc/boinc_client.h"
#include "client/sources/boinc/files.h"
#include "client/sources/boinc/internal.h"
#include "client/sources/boinc/jobs.h"
#include "client/sources/boinc/outcome.h"
#include "client/sources/boinc/project.h"
#include "client/sources/boinc/transfer.h"
#include "client/sources/boinc/versions.h"
#include "common/clock.h"
#include "common/error.h"

enum { TRANSFERS_SHOWN = 20 };

static const char GIVEN_UP[] = "its project was reset or detached";

static struct boinc_task *own_task(const struct task *task)
{
    struct boinc_project *project = project_of(task->project);
    return project ? g_hash_table_lookup(project->tasks, task) : NULL;
}

static void *open_project(struct services *services, struct project *row)
{
    return project_open(services, row);
}

static void close_project(void *state)
{
    project_close(state);
}

static void deliver(void *state, struct task *task)
{
    outcome_deliver(g_hash_table_lookup(((struct boinc_project *)state)->tasks, task));
}

static const char *unsuitable(void *state, const struct task *task, const struct device *device)
{
    return versions_unsuitable(g_hash_table_lookup(((struct boinc_project *)state)->tasks, task), device);
}

static bool busy(void *state)
{
    const struct boinc_project *project = state;
    bool wants = project->client->stale || project->contact || project->account->detaching ||
                 !app_files_watch_is_known(project->app_files);
    for (int i = 0; i < BOINC_RESOURCES; i++) {
        enum fetch_reason reason = project->wishes[i].reason;
        wants |= (reason == FETCH_ASK || reason == FETCH_OUTRANKED) && project->pace.dry[i] == 0;
    }
    return wants;
}

static char *make_note(const struct boinc_project *project)
{
    GString *note = g_string_new(NULL);
    const char *problems[] = {project->problem, app_files_watch_problem(project->app_files),
                              lane_problem(project->downloads), lane_problem(project->uploads)};
    for (size_t i = 0; i < G_N_ELEMENTS(problems); i++) {
        if (problems[i])
            g_string_append_printf(note, "%s%s", note->len ? "; " : "", problems[i]);
    }
    for (enum boinc_resource resource = 0; resource < BOINC_RESOURCES; resource++) {
        if (project->fetch_notes[resource])
            g_string_append_printf(note, "%s%s: %s", note->len ? "; " : "", boinc_resource_name(resource),
                                   project->fetch_notes[resource]);
    }
    if (note->len == 0 && devices_known(project->services->devices))
        g_string_append(note, "no work is asked for, since there is no device");
    return g_string_free(note, false);
}

static json_t *time_or_null(double time)
{
    return values_real(time > 0 ? time : NAN);
}

static void describe(void *state, json_t *object)
{
    const struct boinc_project *project = state;
    const struct boinc_account *account = project->account;
    json_t *fetch = json_object(), *messages = json_object_get(account->messages, "latest");
    for (enum boinc_resource resource = 0; resource < BOINC_RESOURCES; resource++) {
        if (project->fetch_notes[resource])
            json_object_set_new(fetch, boinc_resource_name(resource),
                                values_text(project->fetch_notes[resource]));
    }
    g_autofree char *note = make_note(project);
    double wait_s = fmax(fmax(project->pace.delay_until, project->pace.backoff_until) - clock_now(), 0);
    json_object_update_new(
        object, json_pack("{so so so so si sf sf sf sf sf sb sb so}", "note", values_text(note), "problem",
                          values_text(project->problem), "user_name", values_text(account->user_name),
                          "team_name", values_text(account->team_name), "host_id", account->hostid,
                          "user_credit", account->user_total_credit, "user_recent_credit",
                          account->user_expavg_credit, "host_credit", account->host_total_credit,
                          "host_recent_credit", account->host_expavg_credit, "resource_share",
                          project_share(project), "no_new_work", account->no_new_work, "detaching",
                          account->detaching, "builtin", values_from_strv(account->builtin)));
    json_object_update_new(
        object, json_pack("{so sf so sf si so so so}", "last_contact", time_or_null(account->last_contact),
                          "contact_wait_s", wait_s, "next_deadline", time_or_null(project->next_deadline),
                          "queued_s", project->queued_s, "at_risk", project->at_risk, "fetch", fetch,
                          "messages", messages ? json_deep_copy(messages) : json_array(), "transfers",
                          boinc_transfers(project->row, TRANSFERS_SHOWN)));
}

/* Forgets our own back-offs, and a delay that came with an error. The server's usual delay stands. */
static void update(struct boinc_project *project)
{
    const struct boinc_account *account = project->account;
    double delay_until = project->pace.delay_until - fmax(account->delay_s - account->usual_delay_s, 0);
    project->account->delay_s = fmin(account->delay_s, account->usual_delay_s);
    project->pace = (struct pace){.delay_until = delay_until, .update = true};
    boinc_retry_transfer(project->row, NULL);
}

static void reattached(void *state)
{
    struct boinc_project *project = state;
    const json_t *data = project->row->source_data;
    fields_set_text(&project->account->key, values_get_text(data, "key", ""));
    g_strfreev(project->account->builtin);
    project->account->builtin = values_to_strv(json_object_get(data, "builtin"));
    project->account->detaching = false;
    update(project);
    boinc_client_wake(project->client);
}

static void set_flags(struct boinc_account *account, enum project_action action)
{
    if (action == PROJECT_NO_NEW_WORK || action == PROJECT_ALLOW_WORK)
        account->no_new_work = action == PROJECT_NO_NEW_WORK;
    if (action == PROJECT_DETACH) {
        account->abandoning = account->detaching;
        account->detaching = true;
    }
}

static void abort_all(struct boinc_project *project)
{
    g_autoptr(GList) all = g_hash_table_get_values(project->tasks);
    for (GList *item = all; item; item = item->next)
        jobs_abort(item->data, BOINC_ABORTED_BY_USER, GIVEN_UP);
}

/* With no daemon there is only the stored account to change. Tasks are given back at the next start. */
static void command_offline(struct services *services, struct project *row, enum project_action action)
{
    g_autoptr(GPtrArray) tasks = queue_tasks(services->queue, row);
    for (unsigned i = 0; i < tasks->len && (action == PROJECT_RESET || action == PROJECT_DETACH); i++)
        queue_end(services->queue, tasks->pdata[i], TASK_ABORTED, GIVEN_UP);
    if (action == PROJECT_DETACH && tasks->len == 0) {
        project_remove(services, row);
        return;
    }
    struct boinc_account *account = boinc_account_from_json(row->source_data);
    set_flags(account, action);
    if (action == PROJECT_UPDATE) {
        account->delay_until -= fmax(account->delay_s - account->usual_delay_s, 0);
        account->next_rpc = 1;
    }
    boinc_account_to_json(account, row->source_data);
    boinc_account_free(account);
    queue_save_project(services->queue, row);
}

static void command(struct services *services, struct project *row, enum project_action action)
{
    struct boinc_project *project = project_of(row);
    if (!project) {
        command_offline(services, row, action);
        return;
    }
    set_flags(project->account, action);
    if (action == PROJECT_RESET || action == PROJECT_DETACH)
        abort_all(project);
    if (action == PROJECT_RESET || action == PROJECT_DETACH || action == PROJECT_UPDATE)
        update(project);
    project_save(project);
    boinc_client_wake(project->client);
}

static void review(void *state, struct task *task G_GNUC_UNUSED, bool retry)
{
    struct boinc_project *project = state;
    if (retry)
        boinc_retry_transfer(project->row, NULL);
    boinc_client_wake(project->client);
}

const struct source boinc_source = {
    .kind = "boinc",
    .open = open_project,
    .close = close_project,
    .deliver = deliver,
    .busy = busy,
    .describe = describe,
    .attach = attach_start,
    .reattached = reattached,
    .unsuitable = unsuitable,
    .demand = app_files_watch_demand,
    .command = command,
    .review = review,
};

struct http_route boinc_project_route(const struct services *services, const char *url)
{
    struct setting_scope scope = {.project = url};
    return (struct http_route){
        .proxy = settings_text(services->settings, "proxy", &scope),
        .ca_file = settings_text(services->settings, "ca_file", &scope),
        .timeout_s = settings_real(services->settings, "network_timeout_seconds", &scope),
    };
}

const struct boinc_account *boinc_account(const struct project *row)
{
    return project_of(row) ? project_of(row)->account : NULL;
}

const char *boinc_project_dir(const struct project *row)
{
    return project_of(row) ? project_of(row)->dir : NULL;
}

const struct boinc_job *boinc_task_job(const struct task *task)
{
    return own_task(task) ? own_task(task)->job : NULL;
}

const struct boinc_version *boinc_task_version(const struct task *task)
{
    return own_task(task) ? versions_find(own_task(task)) : NULL;
}

char *boinc_task_version_key(const struct task *task)
{
    return g_strjoin(" ", task->project->url, task->app, task->app_version, NULL);
}

bool boinc_task_note_failure(struct task *task)
{
    struct boinc_task *boinc_task = own_task(task);
    if (!g_slist_find(boinc_task->failed_on, task->device))
        boinc_task->failed_on = g_slist_prepend(boinc_task->failed_on, task->device);
    return versions_has_better_card(boinc_task, task->device);
}

static void add_signatures(json_t *signatures, const struct boinc_project *project, const GPtrArray *files)
{
    for (unsigned i = 0; i < files->len; i++) {
        const struct boinc_file *file = files_describe(project, ((struct boinc_file *)files->pdata[i])->name);
        if (file && *file->file_signature)
            json_object_set_new(signatures, file->name,
                                json_pack("{so so}", "signature", values_text(file->file_signature), "key",
                                          values_text(file->signing_key)));
    }
}

json_t *boinc_task_signatures(const struct task *task)
{
    const struct boinc_task *boinc_task = own_task(task);
    const struct boinc_version *version = versions_find(boinc_task);
    json_t *signatures = json_object();
    add_signatures(signatures, boinc_task->project, boinc_task->job->inputs);
    if (version)
        add_signatures(signatures, boinc_task->project, version->files);
    return signatures;
}

void boinc_task_fetch_again(struct task *task)
{
    struct boinc_task *boinc_task = own_task(task);
    if (task->phase != TASK_READY)
        return;
    json_auto_t *signatures = boinc_task_signatures(task);
    for (void *at = json_object_iter(signatures); at; at = json_object_iter_next(signatures, at))
        files_doubt(boinc_task->project, json_object_iter_key(at));
    boinc_task->staging = STAGING_NOT_YET;
    queue_move(boinc_task->project->services->queue, task, TASK_FETCHING);
    jobs_advance(boinc_task);
}

void boinc_task_set_log(struct task *task, const char *text)
{
    struct boinc_job *job = own_task(task)->job;
    size_t length = strlen(text),
           kept = MIN(length, BOINC_MAX_TEXT_BYTES - 2048); /* the server keeps 64 KiB */
    fields_set_text(&job->stderr_txt, text + length - kept);
    jobs_pack(own_task(task));
}

void boinc_hold(struct project *row, const char *reason)
{
    values_replace(&project_of(row)->hold, reason);
    boinc_client_wake(project_of(row)->client);
}

json_t *boinc_transfers(const struct project *row, size_t limit)
{
    json_t *transfers = json_array();
    if (project_of(row)) {
        lane_describe(project_of(row)->downloads, "download", transfers, limit);
        lane_describe(project_of(row)->uploads, "upload", transfers, limit);
    }
    return transfers;
}

bool boinc_retry_transfer(struct project *row, const char *name)
{
    struct boinc_project *project = project_of(row);
    bool found = project && lane_retry(project->downloads, name);
    return (project && lane_retry(project->uploads, name)) || found;
}

bool boinc_abort_transfer(struct project *row, const char *name)
{
    struct boinc_project *project = project_of(row);
    return project && (lane_abort(project->downloads, name, BOINC_DOWNLOAD_FAILED) ||
                       lane_abort(project->uploads, name, BOINC_UPLOAD_FAILED));
}

void boinc_write_host_info(GString *out, const struct project *row)
{
    const struct boinc_project *project = row ? project_of(row) : NULL;
    struct host own = {0};
    if (!project)
        host_describe(&own);
    host_write(out, project ? &project->client->host : &own, project ? project->account->host_cpid : "");
}
