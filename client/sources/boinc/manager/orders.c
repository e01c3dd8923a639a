#include "client/sources/boinc/manager/orders.h"

#include <math.h>
#include <string.h>

#include "client/base/values.h"
#include "client/boinc/signature.h"
#include "client/boinc/url.h"
#include "client/scheduler/dispatch.h"
#include "client/sources/boinc/attach.h"
#include "client/sources/boinc/jobs.h"
#include "client/sources/boinc/managed.h"
#include "client/sources/boinc/manager/membership.h"
#include "client/sources/boinc/manager/roll.h"
#include "client/sources/boinc/project.h"
#include "common/error.h"
#include "common/log.h"

static const double MOST_SHARE = 1e6;

/* One <account> of a reply. */
struct order {
    struct services *services;
    const struct xml *account;
    const char *manager, *host_cpid;
    struct project *row; /* NULL unless it is attached */
};

static struct project *find_project(const struct services *services, const struct xml *account)
{
    g_autofree char *url = url_canonical(xml_string(account, "url", ""), NULL);
    return url ? attach_find(services->queue, url) : NULL;
}

static bool is_dismissal(const struct xml *account)
{
    return xml_flag(account, "detach") || xml_flag(account, "detach_when_done");
}

int orders_check(const struct services *services, const struct xml *reply, GError **error)
{
    const char *key = xml_string(reply, "signing_key", "");
    int count = 0;
    XML_EACH (account, reply, "account") {
        if (++count > ORDERS_MAX_PROJECTS) {
            error_set(error, ERROR_FORMAT, "its reply has more than %d accounts", ORDERS_MAX_PROJECTS);
            return MEMBERSHIP_BAD_XML;
        }
        const char *url = xml_string(account, "url", ""),
                   *signature = xml_string(account, "url_signature", "");
        g_autofree char *md5 = g_compute_checksum_for_string(G_CHECKSUM_MD5, url, -1);
        bool needs_none = is_dismissal(account) || find_project(services, account);
        if (*signature ? signature_verify(key, signature, md5) : needs_none)
            continue;
        g_autofree char *shown = log_printable(url);
        error_set(error, ERROR_VALUE, "its reply has %s signature for %.200s", *signature ? "a wrong" : "no",
                  shown);
        return MEMBERSHIP_BAD_SIGNATURE;
    }
    return 0;
}

static bool has_flag(const struct project *row, const char *name)
{
    return json_is_true(json_object_get(row->source_data, name));
}

/* The source stores the row, and steers again. */
static void command(struct services *services, struct project *row, enum project_action action)
{
    if (action == PROJECT_SUSPEND || action == PROJECT_RESUME)
        queue_suspend_project(services->queue, row, action == PROJECT_SUSPEND);
    boinc_source.command(services, row, action);
    dispatch_wake(services->dispatch);
}

static void abort_not_started(struct services *services, const struct project *row)
{
    static const char REASON[] = "the account manager gave it back";
    g_autoptr(GPtrArray) tasks = queue_tasks(services->queue, row);
    for (unsigned i = 0; i < tasks->len; i++) {
        struct task *task = tasks->pdata[i];
        if (task->started == 0 && project_of(row))
            jobs_abort(g_hash_table_lookup(project_of(row)->tasks, task), BOINC_ABORTED_BY_USER, REASON);
        else if (task->started == 0)
            queue_end(services->queue, task, TASK_ABORTED, REASON);
    }
}

static json_t *read_terms(const struct xml *account, bool attached)
{
    static const char *const REFUSALS[] = {"no_cpu", "no_cuda", "no_ati"};
    int unwanted = 0;
    for (size_t resource = 0; resource < G_N_ELEMENTS(REFUSALS); resource++)
        unwanted |= xml_flag(account, REFUSALS[resource]) << resource;
    XML_EACH (refusal, account, "no_rsc")
        unwanted |= 1 << boinc_resource_from_name(xml_text(refusal));
    double share = xml_real(account, "resource_share", -1);
    return json_pack("{sb si so* sb}", "attached", attached, "no_rsc", unwanted, "share",
                     share >= 0 ? json_real(fmin(share, MOST_SHARE)) : NULL, "when_done",
                     xml_flag(account, "detach_when_done"));
}

static void add_project(const char *url, json_t *source_data, const GError *error, void *data)
{
    struct order *order = data;
    if (error) {
        log_warning("%s: cannot attach to %.200s, since its URL or its account key is unusable",
                    order->manager, xml_string(order->account, "url", ""));
        return;
    }
    json_object_del(source_data, "key_confirmed");
    json_object_update_new(source_data, json_pack("{so ss}", MANAGED, read_terms(order->account, true),
                                                  "host_cpid", order->host_cpid));
    order->row = queue_add_project(order->services->queue, url, boinc_source.kind, source_data);
    source_open(order->services, order->row);
    log_info("%s: attached to %s", order->manager, url);
}

/* With a key that is not to be checked, the source answers at once. */
static void attach(struct order *order)
{
    json_auto_t *request = json_pack("{so so}", "url", values_text(xml_string(order->account, "url", "")),
                                     "key", values_text(xml_string(order->account, "authenticator", "")));
    if (queue_projects(order->services->queue)->len > ORDERS_MAX_PROJECTS)
        log_warning("%s: %d projects are attached, so no more is", order->manager, ORDERS_MAX_PROJECTS);
    else
        attach_start(order->services, request, add_project, order);
}

/* A weak key changes with the account's password. Any other new key is another account's. */
static void take_key(const struct order *order)
{
    struct project *row = order->row;
    const char *ours = values_get_text(row->source_data, "key", ""),
               *theirs = xml_string(order->account, "authenticator", "");
    if (!*theirs || g_str_equal(ours, theirs))
        return;
    if (!managed_was_attached(row) || !strchr(ours, '_') || !strchr(theirs, '_') || !attach_is_key(theirs)) {
        log_info("%s: it keeps its account key, though %s has another", row->name, order->manager);
        return;
    }
    json_object_set_new(row->source_data, "key", json_string(theirs));
    if (project_of(row))
        boinc_source.reattached(project_of(row));
    log_info("%s: it has a new account key from %s", row->name, order->manager);
}

static void take_terms(const struct order *order)
{
    struct services *services = order->services;
    struct project *row = order->row;
    const struct xml *account = order->account;
    take_key(order);
    json_object_set_new(row->source_data, MANAGED, read_terms(account, managed_was_attached(row)));
    json_object_del(row->source_data, MANAGED_LEAVING);
    bool no_new_work = xml_flag(account, "dont_request_more_work") || xml_flag(account, "detach_when_done");
    command(services, row, no_new_work ? PROJECT_NO_NEW_WORK : PROJECT_ALLOW_WORK);
    if (xml_child(account, "suspend"))
        command(services, row, xml_flag(account, "suspend") ? PROJECT_SUSPEND : PROJECT_RESUME);
    if (xml_flag(account, "abort_not_started"))
        abort_not_started(services, row);
    if (xml_flag(account, "update"))
        command(services, row, PROJECT_UPDATE);
}

/* The project stays until its server has heard of every task, and the manager can call it back till then. */
static void send_away(struct services *services, struct project *row)
{
    json_object_set_new(row->source_data, MANAGED_LEAVING, json_true());
    command(services, row, PROJECT_NO_NEW_WORK);
    command(services, row, PROJECT_RESUME); /* or nothing would be reported */
    command(services, row, PROJECT_RESET);
}

static void obey(struct order *order)
{
    struct project *row = order->row;
    if (!row && !is_dismissal(order->account))
        attach(order);
    if (!order->row || has_flag(order->row, "detaching"))
        return;
    if (is_dismissal(order->account) && !managed_was_attached(row)) {
        log_info("%s: %s has dropped it, but did not attach it, so it stays", row->name, order->manager);
        json_object_del(row->source_data, MANAGED);
        queue_save_project(order->services->queue, row);
    } else if (!xml_flag(order->account, "detach")) {
        take_terms(order);
    } else if (!has_flag(row, MANAGED_LEAVING)) {
        log_info("%s: %s detaches it, once its results are reported", row->name, order->manager);
        send_away(order->services, row);
    }
}

static json_t *read_numbers(const struct xml *keywords, const char *name)
{
    json_t *numbers = json_array();
    XML_EACH (keyword, keywords, name) {
        if (json_array_size(numbers) < ORDERS_MAX_KEYWORDS)
            json_array_append_new(numbers, json_integer(g_ascii_strtoll(xml_text(keyword), NULL, 10)));
    }
    return numbers;
}

static void take_keywords(struct services *services, const struct xml *keywords)
{
    struct project *local = queue_find_project(services->queue, PROJECT_LOCAL);
    json_object_del(local->source_data, MANAGED_KEYWORDS);
    if (xml_child(keywords, NULL))
        json_object_set_new(
            local->source_data, MANAGED_KEYWORDS,
            json_pack("{so so}", "yes", read_numbers(keywords, "yes"), "no", read_numbers(keywords, "no")));
    queue_save_project(services->queue, local);
}

void orders_obey(struct services *services, const struct xml *reply, const char *manager,
                 const char *host_cpid)
{
    g_autoptr(GPtrArray) rows = roll_projects(services);
    g_autoptr(GPtrArray) finished = g_ptr_array_new(); /* the manager has just heard the last of their work */
    for (unsigned i = 0; i < rows->len; i++) {
        struct project *row = rows->pdata[i];
        if (managed_is_leaving(row) && queue_count_all(services->queue, row) == 0)
            g_ptr_array_add(finished, row);
        if (!project_of(row) && !*values_get_text(row->source_data, "host_cpid", "")) {
            json_object_set_new(row->source_data, "host_cpid", json_string(host_cpid));
            queue_save_project(services->queue, row);
        }
    }
    XML_EACH (account, reply, "account")
        obey(&(struct order){services, account, manager, host_cpid, find_project(services, account)});
    for (unsigned i = 0; i < finished->len; i++) {
        if (managed_is_leaving(finished->pdata[i]))
            send_away(services, finished->pdata[i]);
    }
    take_keywords(services, xml_child(reply, "user_keywords"));
    orders_finish_leaving(services);
}

void orders_revoke(struct services *services)
{
    g_autoptr(GPtrArray) rows = roll_projects(services);
    for (unsigned i = 0; i < rows->len; i++) {
        struct project *row = rows->pdata[i];
        if (managed_is_leaving(row))
            json_object_set_new(row->source_data, MANAGED_LEAVING, json_true());
        json_object_del(row->source_data, MANAGED);
        command(services, row, has_flag(row, "no_new_work") ? PROJECT_NO_NEW_WORK : PROJECT_ALLOW_WORK);
    }
    take_keywords(services, NULL);
    orders_finish_leaving(services);
}

void orders_finish_leaving(struct services *services)
{
    g_autoptr(GPtrArray) rows = roll_projects(services);
    for (unsigned i = 0; i < rows->len; i++) {
        struct project *row = rows->pdata[i];
        if (!has_flag(row, MANAGED_LEAVING) || has_flag(row, "detaching"))
            continue;
        if (!has_flag(row, "no_new_work")) { /* the owner wants it after all */
            json_object_del(row->source_data, MANAGED_LEAVING);
            queue_save_project(services->queue, row);
        } else if (queue_count_all(services->queue, row) == 0) {
            command(services, row, PROJECT_DETACH);
        }
    }
}
