/* Acts on a scheduler's reply. It all happens in one callback, so the store commits all of it or none. */
#include <string.h>

#include "client/boinc/bounds.h"
#include "client/boinc/fields.h"
#include "client/sources/boinc/state.h"
#include "common/error.h"
#include "common/log.h"

struct intake {
    struct boinc_project *project;
    GHashTable *file_infos, *workunits;
    GHashTable *refusals; /* application -> GError of a version of it that was refused */
    long references;      /* to files; one workunit may be named by many results */
    size_t joined;        /* see boinc_joined_size() */
};

static bool has_room(struct intake *intake, size_t size)
{
    return (intake->joined += size) <= BOINC_MAX_JOINED_BYTES && intake->references <= BOINC_MAX_REFERENCES;
}

static const struct xml *workunit_of(const struct intake *intake, const struct xml *result)
{
    return g_hash_table_lookup(intake->workunits, xml_string(result, "wu_name", ""));
}

static struct held *find_held(const struct boinc_project *project, const char *name)
{
    return g_hash_table_lookup(project->held, queue_find_name(project->services->queue, project->row, name));
}

static void take_versions(struct intake *intake, const struct xml *reply)
{
    g_autoptr(GHashTable) apps = boinc_index(reply, "app");
    int count = 0;
    XML_EACH (element, reply, "app_version") {
        if (count++ == BOINC_MAX_VERSIONS ||
            !has_room(intake, boinc_version_joined_size(element, intake->file_infos, apps))) {
            log_warning(
                "%s: versions past the limit of %d, or of %d files or %d bytes in a reply, are ignored",
                intake->project->row->name, BOINC_MAX_VERSIONS, BOINC_MAX_REFERENCES, BOINC_MAX_JOINED_BYTES);
            return;
        }
        GError *error = NULL;
        struct boinc_version *version =
            boinc_version_from_xml(element, BOINC_FROM_PROJECT, intake->file_infos, apps, &error);
        intake->references += version ? version->files->len : 0;
        if (version && versions_add(intake->project, version, &error))
            continue;
        log_warning("%s: %s", intake->project->row->name, error->message);
        g_hash_table_insert(intake->refusals, (char *)xml_string(element, "app_name", ""), error);
    }
}

/* A server need not describe again a file that we have told it we hold. */
static void recall_inputs(struct intake *intake, GPtrArray *inputs)
{
    for (unsigned i = 0; i < inputs->len; i++) {
        struct boinc_file *reference = inputs->pdata[i];
        const struct boinc_file *known = files_describe(intake->project, reference->name);
        if (!known || g_hash_table_contains(intake->file_infos, reference->name))
            continue;
        struct boinc_file *file = inputs->pdata[i] = boinc_file_copy(known);
        g_autofree char *urls = g_strjoinv("", file->urls), *gzipped = g_strjoinv("", file->gzipped_urls);
        intake->joined += strlen(urls) + strlen(gzipped);
        shape_set_text(&file->open_name, reference->open_name);
        file->copy_file = reference->copy_file;
        boinc_file_free(reference);
    }
}

static void take_result(struct intake *intake, const struct xml *result, int new_tasks[BOINC_RESOURCES])
{
    struct boinc_project *project = intake->project;
    const char *name = xml_string(result, "name", "");
    double deadline = MAX(xml_real(result, "report_deadline", 0), 0);
    struct held *held = find_held(project, name);
    if (held) {
        if (deadline > 0)
            queue_set_deadline(project->services->queue, held->task, deadline);
        return;
    }
    if (!*name || strlen(name) > BOINC_MAX_NAME_BYTES) {
        log_warning("%s: a task's name is empty or longer than %d bytes", project->row->name,
                    BOINC_MAX_NAME_BYTES);
        return;
    }
    const struct xml *workunit = workunit_of(intake, result);
    struct boinc_job *job = boinc_job_from_xml(result, workunit, intake->file_infos);
    const char *app_name = xml_string(workunit, "app_name", "unknown");
    g_autofree char *app = g_utf8_make_valid(app_name, (gssize)strnlen(app_name, BOINC_MAX_NAME_BYTES));
    g_autoptr(GError) missing = NULL;
    if (!workunit)
        error_set(&missing, ERROR_FORMAT, "the server did not send its workunit");
    const GError *refusal =
        versions_choose(project, app, job) ? NULL : g_hash_table_lookup(intake->refusals, app);
    recall_inputs(intake, job->inputs);
    intake->references += job->inputs->len + job->outputs->len;
    jobs_accept(project, name, app, deadline, job, missing ? missing : refusal);
    new_tasks[job->resource]++;
}

static void take_work(struct boinc_project *project, const struct xml *reply, int new_tasks[BOINC_RESOURCES])
{
    g_autoptr(GHashTable) file_infos = boinc_index(reply, "file_info");
    g_autoptr(GHashTable) workunits = boinc_index(reply, "workunit");
    g_autoptr(GHashTable) refusals =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_error_free);
    struct intake intake = {project, file_infos, workunits, refusals};
    if (!versions_anonymous(project))
        take_versions(&intake, reply);
    XML_EACH (result, reply, "result") {
        size_t size = boinc_joined_size(result, file_infos) +
                      boinc_joined_size(workunit_of(&intake, result), file_infos);
        if (g_hash_table_size(project->held) >= BOINC_MAX_TASKS || !has_room(&intake, size)) {
            log_warning("%s: tasks past the limit of %d, or of %d files or %d bytes in a reply, are ignored",
                        project->row->name, BOINC_MAX_TASKS, BOINC_MAX_REFERENCES, BOINC_MAX_JOINED_BYTES);
            return;
        }
        take_result(&intake, result, new_tasks);
    }
}

void intake_reply(struct boinc_project *project, const struct xml *reply, int new_tasks[BOINC_RESOURCES])
{
    g_autoptr(GError) error = NULL;
    int hostid = project->account->hostid;
    boinc_account_read_reply(project->account, reply);
    if (hostid != 0 && hostid != project->account->hostid)
        project_renew_host_cpid(project);
    if (!boinc_account_read_key(project->account, reply, &error))
        log_warning("%s: %s", project->row->name, error->message);

    /* New work comes first, so that files which it shares with finished tasks stay. */
    take_work(project, reply, new_tasks);
    XML_EACH (order, reply, NULL) {
        const char *kind = xml_name(order);
        if (strcmp(kind, "delete_file_info") == 0)
            files_unstick(project, xml_text(order));
        struct held *held =
            g_str_has_prefix(kind, "result_") ? find_held(project, xml_string(order, "name", "")) : NULL;
        if (!held)
            continue;
        if (strcmp(kind, "result_ack") == 0 && held->reported)
            outcome_retire(held);
        else if (strcmp(kind, "result_abort") == 0 ||
                 (strcmp(kind, "result_abort_if_not_started") == 0 && held->task->started == 0))
            jobs_abort(held, BOINC_ABORTED_BY_PROJECT, "the project no longer needs it");
    }
    files_unstick(project, NULL);
    versions_prune(project);
}
