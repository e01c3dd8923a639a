#include "client/sources/boinc/manager/manager.h"

#include <math.h>
#include <string.h>

#include "client/base/expiry.h"
#include "client/base/timer.h"
#include "client/base/values.h"
#include "client/boinc/backoff.h"
#include "client/boinc/bounds.h"
#include "client/boinc/fields.h"
#include "client/boinc/signature.h"
#include "client/boinc/url.h"
#include "client/core/choices.h"
#include "client/devices/devices.h"
#include "client/scheduler/dispatch.h"
#include "client/settings/settings.h"
#include "client/sources/boinc/attach.h"
#include "client/sources/boinc/managed.h"
#include "client/sources/boinc/manager/exchange.h"
#include "client/sources/boinc/manager/orders.h"
#include "client/sources/boinc/manager/roll.h"
#include "client/sources/boinc/network.h"
#include "client/sources/boinc/web_preferences.h"
#include "common/clock.h"
#include "common/error.h"
#include "common/log.h"

/* Choices are in all three databases, as projects' keys are. */
#define STORED_AS "manager"

static const double DAY_S = 86400;

struct manager {
    struct services *services;
    struct membership *joined;    /* or NULL */
    struct membership *applicant; /* the login that is being tried, or NULL */
    struct exchange *exchange;    /* or NULL */
    GPtrArray *waiting;           /* the requests that the exchange will answer */
    int error_number;
    struct timer *timer;
    double idle_since; /* clock_now() at which a device fell idle, or at the latest sync for that; or 0 */
    int idle_syncs;
};

static double retry_unit(const struct manager *manager)
{
    return settings_real(manager->services->settings, "retry_seconds", NULL);
}

static void save(struct manager *manager)
{
    json_auto_t *stored =
        manager->joined ? json_pack("[o]", membership_to_json(manager->joined)) : json_array();
    choices_save(manager->services->store, STORED_AS, stored);
    timer_set(manager->timer, 0);
}

static bool has_idle_device(const struct services *services)
{
    const GPtrArray *devices = devices_all(services->devices), *placed = dispatch_tasks(services->dispatch);
    for (unsigned i = 0; i < devices->len; i++) {
        bool idle = !device_obstacle(devices->pdata[i]);
        for (unsigned j = 0; j < placed->len; j++)
            idle &= ((const struct task *)placed->pdata[j])->device != devices->pdata[i];
        if (idle)
            return true;
    }
    return false;
}

/* A dynamic manager may know of other projects. */
static bool is_starved(struct manager *manager)
{
    if (!manager->joined->dynamic || !has_idle_device(manager->services)) {
        manager->idle_since = manager->idle_syncs = 0;
        return false;
    }
    if (manager->idle_since == 0)
        manager->idle_since = clock_now();
    if (manager->joined->failures > 0 ||
        clock_now() < manager->idle_since + backoff_for_manager(manager->idle_syncs, retry_unit(manager), 1))
        return false;
    manager->idle_since = clock_now();
    manager->idle_syncs++;
    log_info("a device has no work, so %s is asked for other projects", membership_name(manager->joined));
    return true;
}

static double wait_for_sync(const struct membership *membership)
{
    return json_object_size(membership->next) ? fmax(expiry_left_s(membership->next), 0) : 0;
}

static void ignore_answer(enum api_status status G_GNUC_UNUSED, json_t *reply G_GNUC_UNUSED,
                          void *data G_GNUC_UNUSED)
{
}

/* It goes by the route, so that --until-idle waits for it. */
static void tick(void *data)
{
    struct manager *manager = data;
    struct services *services = manager->services;
    if (!services->dispatch || services->watch_only || dispatch_is_shutting_down(services->dispatch))
        return;
    orders_finish_leaving(services);
    if (!manager->joined)
        return;
    double wait_s = wait_for_sync(manager->joined);
    timer_set(manager->timer, wait_s > 0 ? fmin(wait_s, retry_unit(manager)) : retry_unit(manager));
    json_auto_t *body = json_pack("{ss}", "action", "sync");
    if (!manager->exchange && network_off_s(services) == 0 && (wait_s == 0 || is_starved(manager)))
        api_handle(services, "POST", "/api/manager", body, ignore_answer, NULL);
}

static void on_task(struct task *task, enum task_event event, void *data)
{
    struct manager *manager = data;
    if (event == TASK_EVENT_ENDING && manager->joined)
        roll_count(manager->services, task);
    if (event == TASK_EVENT_RETIRED && managed_is_leaving(task->project))
        timer_set(manager->timer, 0);
}

static bool load(const struct services *services, struct membership **joined, GError **error)
{
    json_auto_t *stored = choices_load(services->store, STORED_AS, error);
    *joined = json_array_size(stored) ? membership_from_json(json_array_get(stored, 0)) : NULL;
    return stored != NULL;
}

void *manager_start(struct services *services, GError **error)
{
    struct membership *joined;
    if (!load(services, &joined, error))
        return NULL;
    struct manager *manager = services->manager = g_new(struct manager, 1);
    *manager = (struct manager){services, joined, .waiting = g_ptr_array_new(),
                                .timer = timer_new(services->base, tick, manager)};
    queue_observe(services->queue, on_task, manager);
    timer_set(manager->timer, 0);
    return manager;
}

/* Whoever still waits is gone with the servers. */
static void drop_request(void *data, void *unused G_GNUC_UNUSED)
{
    g_autofree struct api_request *request = data;
    json_decref(request->body);
}

void manager_stop(void *module)
{
    struct manager *manager = module;
    manager->services->manager = NULL;
    queue_unobserve(manager->services->queue, on_task, manager);
    g_clear_pointer(&manager->exchange, exchange_cancel);
    g_ptr_array_foreach(manager->waiting, drop_request, NULL);
    g_ptr_array_unref(manager->waiting);
    timer_destroy(manager->timer);
    membership_free(manager->joined);
    membership_free(manager->applicant);
    g_free(manager);
}

/* With no daemon, the module lasts for one request. */
static void stop_if_offline(struct manager *manager)
{
    if (manager->services->offline && !manager->exchange)
        manager_stop(manager);
}

static json_t *describe(const struct membership *joined)
{
    if (!joined)
        return json_null();
    return json_pack("{so so so so sb so sf so so}", "url", values_text(joined->url), "name",
                     values_text(membership_name(joined)), "user_name", values_text(joined->user_name),
                     "team_name", values_text(joined->team_name), "dynamic", joined->dynamic, "last_sync",
                     values_real(joined->last_sync > 0 ? joined->last_sync : NAN), "next_sync",
                     clock_wall() + wait_for_sync(joined), "problem",
                     values_text(*joined->problem ? joined->problem : NULL), "messages",
                     values_from_strv(joined->messages));
}

void manager_describe(const struct services *services, json_t *status)
{
    struct membership *stored = NULL;
    if (!services->manager)
        load(services, &stored, NULL);
    json_object_set_new(status, "manager", describe(services->manager ? services->manager->joined : stored));
    membership_free(stored);
    const json_t *projects = json_object_get(status, "projects");
    for (size_t i = 0; i < json_array_size(projects); i++) {
        json_t *project = json_array_get(projects, i);
        const struct project *row = queue_find_project(services->queue, values_get_text(project, "url", ""));
        json_object_update_new(project, json_pack("{sb sb}", "managed", row && managed_terms(row), "leaving",
                                                  row && managed_is_leaving(row)));
    }
}

static void succeed(const struct manager *manager, struct api_request *request)
{
    json_t *urls = json_array();
    g_autoptr(GPtrArray) rows = roll_projects(manager->services);
    for (unsigned i = 0; i < rows->len; i++) {
        const struct project *row = rows->pdata[i];
        if (managed_terms(row) && !managed_is_leaving(row))
            json_array_append_new(urls, values_text(row->url));
    }
    api_reply_when_durable(request,
                           json_pack("{so so}", "manager", describe(manager->joined), "projects", urls));
}

/* `problem` is NULL after a success. */
static void end_exchange(struct manager *manager, int number, const char *problem)
{
    g_autoptr(GPtrArray) waiting = manager->waiting;
    manager->waiting = g_ptr_array_new();
    g_clear_pointer(&manager->exchange, exchange_cancel);
    g_clear_pointer(&manager->applicant, membership_free);
    manager->error_number = number;
    for (unsigned i = 0; i < waiting->len; i++) {
        if (problem)
            api_refuse(waiting->pdata[i], API_BAD_REQUEST, "%s", problem);
        else
            succeed(manager, waiting->pdata[i]);
    }
    manager->error_number = 0;
}

static void admit_applicant(struct manager *manager)
{
    membership_free(manager->joined);
    manager->joined = g_steal_pointer(&manager->applicant);
    manager->idle_since = manager->idle_syncs = 0;
    log_info("joined the account manager at %s", manager->joined->url);
}

static void obey(struct manager *manager, const struct xml *reply, const char *host_cpid)
{
    if (manager->applicant)
        admit_applicant(manager);
    struct membership *joined = manager->joined;
    membership_read_reply(joined, reply);
    fields_set_text(&joined->host_cpid, host_cpid);
    fields_set_text(&joined->problem, "");
    joined->failures = 0;
    joined->last_sync = clock_wall();
    double repeat_s = xml_real(reply, "repeat_sec", 0);
    expiry_set(joined->next,
               repeat_s > 0 ? fmax(fmin(repeat_s, BOINC_MAX_DELAY_S), retry_unit(manager)) : DAY_S);
    orders_obey(manager->services, reply, membership_name(joined), host_cpid);
    web_preferences_take_manager(manager->services, joined->url, reply, joined->dynamic);
    save(manager);
}

static void back_off(struct manager *manager, const char *problem)
{
    struct membership *joined = manager->joined;
    fields_set_text(&joined->problem, problem);
    expiry_set(joined->next, backoff_for_manager(joined->failures++, retry_unit(manager), g_random_double()));
    save(manager);
}

static void on_reply(const struct xml *reply, const char *host_cpid, int number, const char *problem,
                     void *data)
{
    struct manager *manager = data;
    const struct membership *asked = manager->applicant ? manager->applicant : manager->joined;
    g_autoptr(GError) error = NULL;
    manager->exchange = NULL;
    if (reply)
        number = membership_check_reply(asked, reply, &error);
    if (number == 0)
        number = orders_check(manager->services, reply, &error);
    problem = error ? error->message : problem;
    g_autofree char *line =
        problem ? g_strdup_printf("%s: %s; nothing was changed", membership_name(asked), problem) : NULL;
    if (!problem)
        obey(manager, reply, host_cpid);
    else if (!manager->applicant)
        back_off(manager, problem);
    if (problem && !manager->services->offline)
        log_warning("%s", line);
    end_exchange(manager, number, line);
    stop_if_offline(manager);
}

static bool check_joined(const struct manager *manager, GError **error)
{
    return manager->joined || error_set(error, ERROR_USAGE, "this host has joined no account manager");
}

static bool start_sync(struct manager *manager, struct api_request *request, GError **error)
{
    if (!manager->exchange && !check_joined(manager, error))
        return false;
    if (!manager->exchange)
        manager->exchange = exchange_start(manager->services, manager->joined, on_reply, manager);
    g_ptr_array_add(manager->waiting, request);
    return true;
}

static void give_way(struct manager *manager)
{
    end_exchange(manager, MEMBERSHIP_FAILED, "a later request to join or leave has taken its place");
}

static bool take_text(char **text, const json_t *body, const char *name, GError **error)
{
    const char *value = values_get_text(body, name, "");
    fields_set_text(text, value);
    return strlen(value) <= BOINC_MAX_FIELD_BYTES ||
           error_set(error, ERROR_VALUE, "the %s is longer than %d bytes", name, BOINC_MAX_FIELD_BYTES);
}

/* A hash is as good as the password, so an address without a scheme gets the safe one. */
static bool read_login(struct membership *login, const json_t *body, GError **error)
{
    const char *given = values_get_text(body, "url", "");
    g_autofree char *whole = g_strconcat(strstr(given, "://") ? "" : "https://", given, NULL);
    g_autofree char *url = url_canonical(whole, NULL);
    if (!url)
        return error_set(error, ERROR_VALUE,
                         "%.100s: not an account manager's URL, such as https://example.org/", given);
    fields_set_text(&login->url, url);
    if (!take_text(&login->login, body, "name", error) ||
        !take_text(&login->password_hash, body, "password_hash", error) ||
        !take_text(&login->authenticator, body, "authenticator", error) ||
        !take_text(&login->signing_key, body, "signing_key", error))
        return false;
    if (*values_get_text(body, "password", "")) {
        g_autofree char *hash = attach_password_hash(login->login, values_get_text(body, "password", ""));
        fields_set_text(&login->password_hash, hash);
    }
    if (*login->signing_key && !signature_key_is_valid(login->signing_key))
        return error_set(error, ERROR_VALUE, "%s: its signing key is not a key", url);
    return *login->authenticator || (*login->login && *login->password_hash) ||
           error_set(error, ERROR_VALUE, "%s: a name and a password are needed", url);
}

/* Joining the same manager again changes the login, but not whom we trust, or who we are to it. */
static bool carry_over(struct membership *login, const struct membership *joined, GError **error)
{
    if (!url_same_site(login->url, joined->url))
        return error_set(error, ERROR_VALUE, "this host has joined %s; leave that first", joined->url);
    fields_set_text(&login->signing_key, joined->signing_key);
    fields_set_text(&login->opaque, joined->opaque);
    fields_set_text(&login->host_cpid, joined->host_cpid);
    login->dynamic = joined->dynamic;
    return true;
}

static bool join(struct manager *manager, struct api_request *request, GError **error)
{
    struct membership *login = membership_from_json(NULL);
    if (!read_login(login, request->body, error) ||
        (manager->joined && !carry_over(login, manager->joined, error))) {
        membership_free(login);
        return false;
    }
    give_way(manager);
    manager->applicant = login;
    if (json_is_true(json_object_get(request->body, "later"))) {
        admit_applicant(manager);
        save(manager);
        succeed(manager, request);
    } else {
        manager->exchange = exchange_start(manager->services, login, on_reply, manager);
        g_ptr_array_add(manager->waiting, request);
    }
    return true;
}

static bool leave(struct manager *manager, struct api_request *request, GError **error)
{
    give_way(manager);
    if (!check_joined(manager, error))
        return false;
    log_info("left the account manager at %s", manager->joined->url);
    web_preferences_leave(manager->services, manager->joined->url);
    g_clear_pointer(&manager->joined, membership_free);
    orders_revoke(manager->services);
    save(manager);
    succeed(manager, request);
    return true;
}

static bool act(struct manager *manager, struct api_request *request, GError **error)
{
    const char *action = values_get_text(request->body, "action", "");
    if (g_str_equal(action, "join"))
        return join(manager, request, error);
    if (g_str_equal(action, "sync"))
        return start_sync(manager, request, error);
    if (g_str_equal(action, "leave"))
        return leave(manager, request, error);
    return error_set(error, ERROR_USAGE, "'%.100s' is none of join, sync, leave", action);
}

void manager_route(struct api_request *request)
{
    if (api_refuse_if_unwritable(request))
        return;
    g_autoptr(GError) error = NULL;
    struct services *services = request->services;
    struct manager *manager = services->manager ? services->manager : manager_start(services, &error);
    if (!manager || !act(manager, request, &error))
        api_refuse(request, API_BAD_REQUEST, "%s", error->message);
    if (manager)
        stop_if_offline(manager);
}

int manager_error_number(const struct services *services)
{
    return services->manager->error_number ? services->manager->error_number : MEMBERSHIP_FAILED;
}
