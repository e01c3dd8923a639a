#include "client/sources/boinc/reply.h"

#include <string.h>

#include "client/boinc/bounds.h"
#include "client/boinc/fields.h"
#include "client/sources/boinc/app_files_watch.h"
#include "client/sources/boinc/files.h"
#include "client/sources/boinc/jobs.h"
#include "client/sources/boinc/outcome.h"
#include "client/sources/boinc/project.h"
#include "client/sources/boinc/project_files.h"
#include "client/sources/boinc/versions.h"
#include "client/sources/boinc/web_preferences.h"
#include "common/error.h"
#include "common/log.h"

/* The new work in a reply, while it is being taken. */
struct reply {
    struct boinc_project *project;
    GHashTable *file_infos, *workunits;
    GHashTable *refusals; /* application -> GError of a version of it that was refused */
    long references;      /* to files; one workunit may be named by many results */
    size_t joined;        /* see boinc_joined_size() */
};

static bool has_room(struct reply *reply, size_t size)
{
    return (reply->joined += size) <= BOINC_MAX_JOINED_BYTES && reply->references <= BOINC_MAX_REFERENCES;
}

static const struct xml *workunit_of(const struct reply *reply, const struct xml *result)
{
    return g_hash_table_lookup(reply->workunits, xml_string(result, "wu_name", ""));
}

static struct boinc_task *find_task(const struct boinc_project *project, const char *name)
{
    return g_hash_table_lookup(project->tasks, queue_find_name(project->services->queue, project->row, name));
}

static void take_versions(struct reply *reply, const struct xml *xml)
{
    g_autoptr(GHashTable) apps = boinc_index(xml, "app");
    int count = 0;
    XML_EACH (element, xml, "app_version") {
        if (count++ == BOINC_MAX_VERSIONS ||
            !has_room(reply, boinc_version_joined_size(element, reply->file_infos, apps))) {
            log_warning(
                "%s: versions past the limit of %d, or of %d files or %d bytes in a reply, are ignored",
                reply->project->row->name, BOINC_MAX_VERSIONS, BOINC_MAX_REFERENCES, BOINC_MAX_JOINED_BYTES);
            return;
        }
        GError *error = NULL;
        struct boinc_version *version =
            boinc_version_from_xml(element, BOINC_FROM_PROJECT, reply->file_infos, apps, &error);
        reply->references += version ? version->files->len : 0;
        if (version && versions_add(reply->project, version, &error))
            continue;
        log_warning("%s: %s", reply->project->row->name, error->message);
        g_hash_table_insert(reply->refusals, (char *)xml_string(element, "app_name", ""), error);
    }
}

/* A server need not describe again a file that we have told it we hold. */
static void recall_inputs(struct reply *reply, GPtrArray *inputs)
{
    for (unsigned i = 0; i < inputs->len; i++) {
        struct boinc_file *reference = inputs->pdata[i];
        const struct boinc_file *known = files_describe(reply->project, reference->name);
        if (!known || g_hash_table_contains(reply->file_infos, reference->name))
            continue;
        struct boinc_file *file = inputs->pdata[i] = boinc_file_copy(known);
        g_autofree char *urls = g_strjoinv("", file->urls), *gzipped = g_strjoinv("", file->gzipped_urls);
        reply->joined += strlen(urls) + strlen(gzipped);
        fields_set_text(&file->open_name, reference->open_name);
        file->copy_file = reference->copy_file;
        boinc_file_free(reference);
    }
}

static void take_result(struct reply *reply, const struct xml *result, int new_tasks[BOINC_RESOURCES])
{
    struct boinc_project *project = reply->project;
    const char *name = xml_string(result, "name", "");
    double deadline = MAX(xml_real(result, "report_deadline", 0), 0);
    struct boinc_task *boinc_task = find_task(project, name);
    if (boinc_task) {
        if (deadline > 0)
            queue_set_deadline(project->services->queue, boinc_task->task, deadline);
        return;
    }
    if (!*name || strlen(name) > BOINC_MAX_NAME_BYTES) {
        log_warning("%s: a task's name is empty or longer than %d bytes", project->row->name,
                    BOINC_MAX_NAME_BYTES);
        return;
    }
    const struct xml *workunit = workunit_of(reply, result);
    struct boinc_job *job = boinc_job_from_xml(result, workunit, reply->file_infos);
    const char *app_name = xml_string(workunit, "app_name", "unknown");
    g_autofree char *app = g_utf8_make_valid(app_name, (gssize)strnlen(app_name, BOINC_MAX_NAME_BYTES));
    g_autoptr(GError) missing = NULL;
    if (!workunit)
        error_set(&missing, ERROR_FORMAT, "the server did not send its workunit");
    const GError *refusal =
        versions_choose(project, app, job) ? NULL : g_hash_table_lookup(reply->refusals, app);
    recall_inputs(reply, job->inputs);
    reply->references += job->inputs->len + job->outputs->len;
    jobs_accept(project, name, app, deadline, job, missing ? missing : refusal);
    new_tasks[job->resource]++;
}

static void take_work(struct boinc_project *project, const struct xml *xml, GHashTable *file_infos,
                      int new_tasks[BOINC_RESOURCES])
{
    g_autoptr(GHashTable) workunits = boinc_index(xml, "workunit");
    g_autoptr(GHashTable) refusals =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_error_free);
    struct reply reply = {project, file_infos, workunits, refusals};
    if (!versions_anonymous(project))
        take_versions(&reply, xml);
    XML_EACH (result, xml, "result") {
        size_t size = boinc_joined_size(result, file_infos) +
                      boinc_joined_size(workunit_of(&reply, result), file_infos);
        if (g_hash_table_size(project->tasks) >= BOINC_MAX_TASKS || !has_room(&reply, size)) {
            log_warning("%s: tasks past the limit of %d, or of %d files or %d bytes in a reply, are ignored",
                        project->row->name, BOINC_MAX_TASKS, BOINC_MAX_REFERENCES, BOINC_MAX_JOINED_BYTES);
            return;
        }
        take_result(&reply, result, new_tasks);
    }
}

void reply_apply(struct boinc_project *project, const struct xml *xml, int new_tasks[BOINC_RESOURCES])
{
    g_autoptr(GError) error = NULL;
    int hostid = project->account->hostid;
    boinc_account_read_reply(project->account, xml);
    if (hostid != 0 && hostid != project->account->hostid)
        project_renew_host_cpid(project);
    if (!boinc_account_read_key(project->account, xml, &error))
        log_warning("%s: %s", project->row->name, error->message);
    web_preferences_take_project(project->services, project->row->url, xml, project_server_time(project));

    /* New work comes before acknowledgements, so that files which it shares with finished tasks stay. */
    g_autoptr(GHashTable) file_infos = boinc_index(xml, "file_info");
    project_files_take(project, xml, file_infos);
    take_work(project, xml, file_infos, new_tasks);
    XML_EACH (order, xml, NULL) {
        const char *kind = xml_name(order);
        if (strcmp(kind, "delete_file_info") == 0)
            files_unstick(project, xml_text(order));
        struct boinc_task *boinc_task =
            g_str_has_prefix(kind, "result_") ? find_task(project, xml_string(order, "name", "")) : NULL;
        if (!boinc_task)
            continue;
        if (strcmp(kind, "result_ack") == 0 && boinc_task->reported)
            outcome_retire(boinc_task);
        else if (strcmp(kind, "result_abort") == 0 && boinc_task->task->outcome)
            outcome_withdraw(boinc_task);
        else if (strcmp(kind, "result_abort") == 0 ||
                 (strcmp(kind, "result_abort_if_not_started") == 0 && boinc_task->task->started == 0))
            jobs_abort(boinc_task, BOINC_ABORTED_BY_PROJECT, "the project no longer needs it");
    }
    files_unstick(project, NULL);
    versions_prune(project);
    app_files_watch_review(project->app_files);
}
