#include "client/api/control.h"

#include "client/base/pool.h"
#include "client/base/values.h"
#include "client/boinc/url.h"
#include "client/scheduler/dispatch.h"
#include "client/sources/local/local.h"
#include "client/store/store.h"
#include "client/users/peer.h"
#include "common/error.h"

struct verb {
    const char *name, *done;
};

/* In the order of the enumerations. */
static const struct verb PROJECT_VERBS[] = {
    {"update", "it will be contacted as soon as its server allows"},
    {"suspend", "suspended"},
    {"resume", "resumed"},
    {"no-new-work", "no more work will be fetched"},
    {"allow-work", "work will be fetched"},
    {"reset", "its unfinished tasks are given back"},
    {"detach", "it is detached once its tasks are given back and its results are delivered"},
    {NULL},
};
static const struct verb TASK_VERBS[] = {{"cancel", "cancelled"},
                                         {"retry", "to be tried again"},
                                         {"suspend", "suspended"},
                                         {"resume", "resumed"},
                                         {NULL}};

/* Refuses the request and returns -1 if it names none of them. */
static int find_verb(struct api_request *request, const struct verb *verbs)
{
    const char *action = values_get_text(request->body, "action", "");
    g_autoptr(GString) names = g_string_new(NULL);
    for (int i = 0; verbs[i].name; i++) {
        if (g_str_equal(verbs[i].name, action))
            return i;
        g_string_append_printf(names, "%s%s", i ? ", " : "", verbs[i].name);
    }
    api_refuse(request, API_BAD_REQUEST, "'%s' is none of %s", action, names->str);
    return -1;
}

static void add_line(json_t *lines, const char *subject, const struct verb *verb)
{
    g_autofree char *line = g_strdup_printf("%s: %s", subject, verb->done);
    json_array_append_new(lines, values_text(line));
}

struct project *control_find_project(const struct queue *queue, const char *text)
{
    g_autofree char *url = url_canonical(text, NULL);
    g_autofree char *secure = g_strconcat("https://", text, NULL);
    g_autofree char *secure_url = url_canonical(secure, NULL);
    const GPtrArray *projects = queue_projects(queue);
    struct project *named = NULL;
    for (unsigned i = 0; i < projects->len; i++) {
        struct project *project = projects->pdata[i];
        if (g_strcmp0(project->url, url) == 0 || g_strcmp0(project->url, secure_url) == 0)
            return project;
        if (!named && g_str_equal(project->name, text))
            named = project;
    }
    return named;
}

bool control_project(struct services *services, struct project *project, enum project_action action,
                     GError **error)
{
    const struct source *source = source_find(project->kind);
    bool has_commands = source && source->command;
    if (action == PROJECT_SUSPEND || action == PROJECT_RESUME)
        queue_suspend_project(services->queue, project, action == PROJECT_SUSPEND);
    else if (!has_commands)
        return error_set(error, ERROR_USAGE, "%s: it can only be suspended and resumed", project->name);
    if (has_commands)
        source->command(services, project, action);
    dispatch_wake(services->dispatch);
    return true;
}

void control_route_project(struct api_request *request)
{
    const char *url = values_get_text(request->body, "url", "");
    struct project *project = control_find_project(request->services->queue, url);
    int action = find_verb(request, PROJECT_VERBS);
    if (action < 0 || api_refuse_if_unwritable(request))
        return;
    if (!project) {
        api_refuse(request, API_NOT_FOUND, "%s: no such project is attached", url);
        return;
    }
    g_autoptr(GError) error = NULL;
    json_auto_t *lines = json_array();
    add_line(lines, project->name, &PROJECT_VERBS[action]);
    if (control_project(request->services, project, action, &error))
        api_reply_when_durable(request, json_pack("{sO}", "done", lines));
    else
        api_refuse(request, API_BAD_REQUEST, "%s", error->message);
}

void control_task(struct services *services, struct task *task, enum task_action action)
{
    static const char REASON[] = "cancelled by the user";
    if (action == TASK_CANCEL && services->dispatch) {
        dispatch_abort(services->dispatch, task, REASON);
    } else if (action == TASK_CANCEL) {
        queue_end(services->queue, task, TASK_ABORTED, REASON);
    } else if (action == TASK_RETRY) {
        queue_defer(services->queue, task, 0, task->deferral);
    } else {
        queue_suspend(services->queue, task, action == TASK_SUSPEND);
    }
    if (task->project->source && task->project->source->review)
        task->project->source->review(task->project->source_state, task, action == TASK_RETRY);
    dispatch_wake(services->dispatch);
}

/* Two projects may use one name, and then both tasks are meant. A local task that has ended is only a record.
 */
static GPtrArray *find_live(const struct queue *queue, const char *name)
{
    const GPtrArray *projects = queue_projects(queue);
    GPtrArray *tasks = g_ptr_array_new();
    for (unsigned i = 0; i < projects->len; i++) {
        struct task *task = queue_find_name(queue, projects->pdata[i], name);
        if (task && !(task->outcome && g_str_equal(task->project->url, PROJECT_LOCAL)))
            g_ptr_array_add(tasks, task);
    }
    return tasks;
}

static const char *objection(const GPtrArray *live, const json_t *record, enum task_action action)
{
    const struct task *task = live->len > 0 ? live->pdata[0] : NULL;
    if (!task && !record)
        return "no such task";
    if (action != TASK_RETRY)
        return task && !task->outcome ? NULL : "it has ended";
    if (task ? task->outcome == TASK_OPEN || task->outcome == TASK_DONE
             : json_object_get(record, "args") != NULL)
        return NULL;
    return g_str_equal(values_get_text(record, "state", ""), "done")
               ? "it is done"
               : "only its project can send it again, to this host or another";
}

/* Refuses the request unless the action can be taken on every one of the names. */
static bool check_names(struct api_request *request, char **names, const json_t *records,
                        enum task_action action)
{
    const struct queue *queue = request->services->queue;
    g_autoptr(GHashTable) claims = g_hash_table_new(g_str_hash, g_str_equal); /* of these retries */
    for (char **name = names; *name; name++) {
        g_autoptr(GPtrArray) live = find_live(queue, *name);
        const json_t *record = json_object_get(records, *name);
        const json_t *owned = live->len > 0 ? ((struct task *)live->pdata[0])->extra : record;
        if (!peer_may_handle(peer_of_request(request->body), owned)) {
            api_refuse(request, API_FORBIDDEN, "%s: it is another user's", *name);
            return false;
        }
        const char *why = objection(live, record, action);
        bool queues_again = !why && live->len == 0 && action == TASK_RETRY;
        why = queues_again ? values_get_text(record, "refusal", NULL) : why;
        if (why) {
            api_refuse(request, API_BAD_REQUEST, "%s: %s", *name, why);
            return false;
        }
        const char *output = values_get_text(record, "output", "");
        const struct task *writer = queue_find_output(queue, output);
        const char *claimant = writer ? writer->name : g_hash_table_lookup(claims, output);
        if (queues_again && claimant && !g_str_equal(claimant, *name)) {
            api_refuse(request, API_BAD_REQUEST, "%s: %s is already the output of the task %s", *name, output,
                       claimant);
            return false;
        }
        if (queues_again)
            g_hash_table_insert(claims, (void *)output, *name);
    }
    g_autoptr(GError) error = NULL;
    if (!g_hash_table_size(claims) || local_check_room(request->services, g_hash_table_size(claims), &error))
        return true;
    api_refuse(request, API_BAD_REQUEST, "%s", error->message);
    return false;
}

static void act_on_tasks(struct api_request *request, const json_t *records, enum task_action action)
{
    struct queue *queue = request->services->queue;
    g_auto(GStrv) names = values_to_strv(json_object_get(request->body, "names"));
    if (!check_names(request, names, records, action))
        return;
    json_t *lines = json_array();
    for (char **name = names; *name; name++) {
        g_autoptr(GPtrArray) live = find_live(queue, *name);
        for (unsigned i = 0; i < live->len; i++)
            control_task(request->services, live->pdata[i], action);
        if (live->len == 0 && action == TASK_RETRY)
            local_retry(queue, json_object_get(records, *name));
        add_line(lines, *name, &TASK_VERBS[action]);
    }
    api_reply_when_durable(request, json_pack("{so}", "done", lines));
}

struct retries {
    struct api_request *request;
    json_t *records;
};

static void prepare_off_loop(void *data)
{
    const struct retries *retries = data;
    const struct api_request *request = retries->request;
    local_prepare_retries(request->services->state_dir, peer_of_request(request->body), retries->records);
}

static void on_prepared(void *data)
{
    g_autofree struct retries *retries = data;
    act_on_tasks(retries->request, retries->records, TASK_RETRY);
    json_decref(retries->records);
}

static void on_records(json_t *rows, const GError *error, void *data)
{
    struct api_request *request = data;
    if (error) {
        api_refuse(request, API_UNAVAILABLE, "%s", error->message);
        return;
    }
    json_auto_t *latest = json_object();
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *record = json_array_get(json_array_get(rows, i), 0);
        json_object_set(latest, values_get_text(record, "task", ""), record);
    }
    int action = find_verb(request, TASK_VERBS);
    if (action == TASK_RETRY)
        pool_run(request->services->pool, prepare_off_loop, on_prepared,
                 g_memdup2(&(struct retries){request, json_deep_copy(latest)}, sizeof(struct retries)));
    else if (action >= 0)
        act_on_tasks(request, latest, action);
}

void control_route_task(struct api_request *request)
{
    g_auto(GStrv) names = values_to_strv(json_object_get(request->body, "names"));
    store_query(request->services->store,
                "SELECT record AS record_json FROM records WHERE name IN (SELECT value FROM json_each(?)) "
                "ORDER BY serial",
                json_pack("[o]", values_from_strv(names)), on_records, request);
}
