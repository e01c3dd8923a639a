#include "client/sources/boinc/contact.h"

#include <math.h>
#include <string.h>

#include "client/base/values.h"
#include "client/boinc/backoff.h"
#include "client/boinc/bounds.h"
#include "client/boinc/fields.h"
#include "client/boinc/url.h"
#include "client/sources/boinc/boinc_client.h"
#include "client/sources/boinc/project.h"
#include "client/sources/boinc/reply.h"
#include "client/sources/boinc/request.h"
#include "client/sources/boinc/trickles.h"
#include "client/store/store.h"
#include "common/clock.h"
#include "common/log.h"

enum { MAX_REPORTS = 256, FAILURES_BEFORE_MASTER = 10, MAX_PROJECT_NAME = 100 };

struct contact {
    double started;
    struct http_call *call;
    unsigned scheduler;
    int reports;     /* in the request */
    size_t trickles; /* likewise */
    GString *request;
    enum fetch_reason asked[BOINC_RESOURCES];
};

static void prepare(struct boinc_project *project);

double contact_age(const struct contact *contact)
{
    return clock_now() - contact->started;
}

void contact_cancel(struct boinc_project *project)
{
    struct contact *contact = g_steal_pointer(&project->contact);
    if (!contact)
        return;
    http_cancel(contact->call);
    if (contact->request)
        g_string_free(contact->request, true);
    g_free(contact);
}

static void impose_delay(struct boinc_project *project, double delay_s)
{
    project->account->delay_s = delay_s;
    project->account->delay_until = clock_wall() + delay_s;
    project->pace.delay_until = clock_now() + delay_s;
}

/* Returns how many were still marked. */
static int unmark_reports(struct boinc_project *project)
{
    int count = 0;
    GHashTableIter walk;
    g_hash_table_iter_init(&walk, project->tasks);
    for (void *boinc_task; g_hash_table_iter_next(&walk, NULL, &boinc_task);) {
        count += ((struct boinc_task *)boinc_task)->reported;
        ((struct boinc_task *)boinc_task)->reported = false;
    }
    return count;
}

static void end(struct boinc_project *project, const char *problem)
{
    struct pace *pace = &project->pace;
    double unit_s = project_retry_unit(project), now = clock_now();
    values_replace(&project->problem, problem);
    pace->failures = problem ? pace->failures + 1 : 0;
    pace->backoff_until = now + (problem ? backoff_after_contact(pace->failures, unit_s, g_random_double())
                                         : fmin(unit_s / 10, 1));
    if (problem)
        log_warning("%s: %s; the next contact is in %.0f s at the earliest", project->row->name, problem,
                    fmax(pace->backoff_until, pace->delay_until) - now);
    unmark_reports(project);
    contact_cancel(project);
    project_save(project);
    boinc_client_wake(project->client);
}

static void scheduler_failed(struct boinc_project *project, const struct http_reply *reply,
                             const char *problem)
{
    /* The server may have served the request, and then counts its delay from now. */
    impose_delay(project,
                 fmin(fmax(project->account->usual_delay_s, reply->retry_after_s), BOINC_MAX_DELAY_S));
    g_autofree char *text = g_strdup_printf("no answer from the scheduler: %s", problem);
    if (project->account->schedulers[++project->contact->scheduler])
        prepare(project);
    else
        end(project, text);
}

/* Returns the last of them, or "". */
static const char *take_messages(struct boinc_project *project, const struct xml *reply)
{
    const char *text = "";
    int count = 0;
    XML_EACH (message, reply, "message") {
        if (count++ < BOINC_MAX_MESSAGES)
            project_add_message(project, xml_attribute(message, "priority"), text = xml_text(message));
    }
    const char *name = xml_string(reply, "project_name", "");
    if (*name && strlen(name) <= MAX_PROJECT_NAME && strcmp(name, PROJECT_LOCAL) != 0) {
        g_free(project->row->name);
        project->row->name = log_printable(name);
    }
    return text;
}

/* Errors have no code. A wrong key shows as a message from a server that does not know who we are. */
static const char *refusal_in(const struct xml *reply, const char *message)
{
    if (xml_flag(reply, "project_is_down"))
        return "the project is down";
    bool known = xml_child(reply, "userid") || xml_child(reply, "result") || xml_child(reply, "result_ack") ||
                 xml_child(reply, "hostid");
    if (!known && (strstr(message, "account key") || strstr(message, "authenticator")))
        return "the account key is wrong: attach again with the right one";
    return NULL;
}

static void note_work(struct boinc_project *project, const int new_tasks[BOINC_RESOURCES], bool refused)
{
    struct pace *pace = &project->pace;
    int total = 0;
    for (int i = 0; i < BOINC_RESOURCES; i++) {
        total += new_tasks[i];
        if (new_tasks[i] > 0) {
            pace->dry[i] = 0;
            pace->dry_until[i] = 0;
        } else if (project->contact->asked[i] == FETCH_ASK && clock_now() >= pace->dry_until[i] &&
                   (!refused || project->services->until_idle)) {
            double unit_s = project_setting(project, "retry_seconds");
            pace->dry_until[i] =
                clock_now() + backoff_after_no_work(++pace->dry[i], unit_s, g_random_double());
        }
    }
    if (total > 0)
        log_info("%s: got %d new task%s", project->row->name, total, total == 1 ? "" : "s");
}

/* The project keeps its name and its folder here, so a move costs no task. */
static void follow_move(struct boinc_project *project, const struct xml *reply)
{
    struct boinc_account *account = project->account;
    const char *current = *account->moved_url ? account->moved_url : project->row->url;
    g_autofree char *url = url_canonical(xml_string(reply, "master_url", ""), NULL);
    if (!url || g_ascii_strcasecmp(url, current) == 0)
        return;
    if (url_is_as_secure(url, current)) {
        log_info("%s: it has moved to %s", project->row->name, url);
        fields_set_text(&account->moved_url, url);
        account->moving = true;
    } else if (!url_same_site(url, current)) {
        g_autofree char *text =
            g_strdup_printf("its address is now %s, which is not followed, since it is not secure", url);
        project_add_message(project, "notice", text);
    }
}

static void take_reply(struct boinc_project *project, const struct xml *reply)
{
    struct boinc_account *account = project->account;
    const char *problem = refusal_in(reply, take_messages(project, reply));
    double next_s = xml_real(reply, "next_rpc_delay", 0);
    int new_tasks[BOINC_RESOURCES] = {0};
    impose_delay(project, CLAMP(xml_real(reply, "request_delay", 0), 0, BOINC_MAX_DELAY_S));
    account->last_contact = project_server_time(project);
    if (!problem) {
        if (xml_child(reply, "userid") || !xml_child(reply, "message")) /* or it may be an error's */
            account->usual_delay_s = fmin(account->delay_s, 300);
        account->next_rpc = next_s > 0 ? account->last_contact + next_s : 0;
        follow_move(project, reply);
        reply_apply(project, reply, new_tasks);
        trickles_take_reply(project, reply, project->contact->trickles);
    }
    note_work(project, new_tasks, problem != NULL);
    /* A server may take only so many at a time. */
    if (!problem && project->contact->reports > 0 && unmark_reports(project) == project->contact->reports)
        problem = "the scheduler acknowledged no report";
    end(project, problem);
}

static void answered(const struct http_reply *http, void *data)
{
    struct boinc_project *project = data;
    project->contact->call = NULL;
    if (http->outcome != HTTP_DONE) {
        scheduler_failed(project, http, http->problem);
        return;
    }
    g_autoptr(GError) error = NULL;
    g_autoptr(XmlDocument) reply = xml_parse(http->body->str, http->body->len, "scheduler_reply", &error);
    if (!reply) {
        scheduler_failed(project, http,
                         http->is_page ? "a web page came, perhaps a network's login page" : error->message);
        return;
    }
    project_set_server_time(project, http->date > 0 ? http->date : clock_wall());
    take_reply(project, reply);
}

static void post(void *data)
{
    struct boinc_project *project = data;
    if (!project_release(project))
        return;
    struct contact *contact = project->contact;
    struct http_request request = {.url = project->account->schedulers[contact->scheduler],
                                   .limit = BOINC_MAX_REPLY_BYTES,
                                   .body = contact->request};
    contact->call = project_call(project, &request, answered, project);
    g_string_free(g_steal_pointer(&contact->request), true);
}

static void prepare(struct boinc_project *project)
{
    struct contact *contact = project->contact;
    struct boinc_account *account = project->account;
    g_autoptr(GPtrArray) tasks = queue_tasks(project->services->queue, project->row);
    int reports = 0;
    for (unsigned i = 0; i < tasks->len; i++) {
        struct boinc_task *boinc_task = g_hash_table_lookup(project->tasks, tasks->pdata[i]);
        boinc_task->reported = boinc_task->finished_at > 0 && reports++ < MAX_REPORTS;
    }
    contact->reports = MIN(reports, MAX_REPORTS);
    for (int i = 0; i < BOINC_RESOURCES; i++)
        contact->asked[i] = project->wishes[i].reason;
    contact->trickles = trickles_count(project);
    contact->request = request_scheduler(project);

    /* A number that went back after a crash would make the server take us for a copy. The delay is stored for
     * the same crash, in which its reply is lost. */
    account->rpc_seqno++;
    account->delay_s = account->usual_delay_s;
    account->delay_until = clock_wall() + account->delay_s + 60;
    project_save(project);
    store_then(project->services->store, post, project_keep(project));
}

static void master_read(const struct http_reply *reply, void *data)
{
    struct boinc_project *project = data;
    project->contact->call = NULL;
    g_auto(GStrv) schedulers = url_schedulers(reply->outcome == HTTP_DONE ? reply->body->str : "");
    if (schedulers[0]) {
        g_strfreev(project->account->schedulers);
        project->account->schedulers = g_steal_pointer(&schedulers);
        project->account->moving = false;
    }
    if (project->account->schedulers[0]) {
        prepare(project);
        return;
    }
    g_autofree char *problem = reply->problem
                                   ? g_strdup_printf("cannot read the project's page: %s", reply->problem)
                                   : g_strdup("its page names no BOINC scheduler; is the URL right?");
    end(project, problem);
}

void contact_start(struct boinc_project *project)
{
    const struct boinc_account *account = project->account;
    int failures = project->pace.failures;
    project->contact = g_new0(struct contact, 1);
    project->contact->started = clock_now();
    project->pace.update = false;
    if (account->schedulers[0] && !account->moving &&
        (failures == 0 || failures % FAILURES_BEFORE_MASTER != 0)) {
        prepare(project);
        return;
    }
    struct http_request request = {.url = *account->moved_url ? account->moved_url : project->row->url,
                                   .limit = BOINC_MAX_PAGE_BYTES};
    project->contact->call = project_call(project, &request, master_read, project);
}
