#include "client/sources/boinc/steer.h"
#include "client/devices/devices.h"

#include <math.h>
#include <string.h>

#include "client/base/timer.h"
#include "client/base/values.h"
#include "client/boinc/app_config.h"
#include "client/boinc/bounds.h"
#include "client/scheduler/dispatch.h"
#include "client/settings/hours.h"
#include "client/settings/settings.h"
#include "client/settings/value.h"
#include "client/sources/boinc/app_files_watch.h"
#include "client/sources/boinc/boinc_client.h"
#include "client/sources/boinc/contact.h"
#include "client/sources/boinc/jobs.h"
#include "client/sources/boinc/managed.h"
#include "client/sources/boinc/network.h"
#include "client/sources/boinc/outlook.h"
#include "client/sources/boinc/project.h"
#include "client/sources/boinc/transfer.h"
#include "client/sources/boinc/trickles.h"
#include "client/sources/boinc/uptime.h"
#include "client/sources/boinc/versions.h"
#include "client/sources/boinc/web_preferences.h"
#include "common/clock.h"

enum {
    REPORT_BATCH = 64,
    /* What ends --until-idle's asking. */
    TOLERATED_FAILURES = 5,
    TOLERATED_BAD_TASKS = 20,
};

static const double REPORT_AGE_S = 3600, REPORT_DEADLINE_S = 86400, REPORT_BEFORE_CLOSING_S = 1800;
static const double STEER_INTERVAL_S = 60, SLOW_CONTACT_S = 20, LONG_DELAY_S = 600;
static const double CLOCK_TIMEOUT_S = 120, REFUSAL_LIFE_S = 86400, PREFERENCES_LIFE_S = 86400;
static const double LEAST_AVAILABILITY = 0.05;
static const char UNSUITED[] = "a device cannot run its waiting tasks, and more of them would only pile up";
static const char SEEMS_LATE[] = "the ready tasks seem to be late, so their server is asked for the time";

/* A machine may boot with its clock far out, so no task is given back on that clock's word. One that seems
 * late waits until the server has told the time, or has failed to. Returns whether the wait has just ended.
 */
static bool await_clock(struct boinc_task *boinc_task, bool late)
{
    struct boinc_project *project = boinc_task->project;
    struct task *task = boinc_task->task;
    project->needs_clock |= late && !project->clock_known;
    if (late && !project->clock_known && !boinc_task->seems_late) {
        boinc_task->seems_late = true;
        queue_defer(project->services->queue, task, clock_now() + CLOCK_TIMEOUT_S, SEEMS_LATE);
    }
    if (task->deferral != SEEMS_LATE || (!project->clock_known && project->pace.failures == 0))
        return false;
    queue_defer(project->services->queue, task, 0, NULL);
    return true;
}

/* Returns whether the scheduler should look again. */
static bool follow_verdict(const struct forecast_task *entry)
{
    struct boinc_task *boinc_task = entry->owner;
    struct boinc_project *project = boinc_task->project;
    struct task *task = boinc_task->task;
    bool was_at_risk = task->at_risk;
    task->at_risk = entry->verdict == FORECAST_AT_RISK;
    task->remaining_s = isnan(entry->remaining_s) ? 0 : entry->remaining_s;
    project->queued_s += task->remaining_s;
    project->at_risk += task->at_risk;
    if (project->next_deadline == 0)
        project->next_deadline = task->deadline;

    struct setting_scope scope = {.project = project->row->url};
    bool overdue = entry->verdict == FORECAST_OVERDUE;
    bool unwanted = entry->deadline_s < 0 &&
                    strcmp(settings_text(project->services->settings, "late_tasks", &scope), "abort") == 0;
    bool released = await_clock(boinc_task, overdue || unwanted);
    if (project->account->detaching) /* it came in a reply that was already on its way */
        jobs_abort(boinc_task, BOINC_ABORTED_BY_USER, "its project was detached");
    else if (overdue && project->clock_known)
        jobs_abort(boinc_task, BOINC_TOO_LATE, "given back, since it cannot be done by its deadline");
    else if (unwanted && project->clock_known)
        jobs_abort(boinc_task, BOINC_ABORTED_BY_CLIENT, "its deadline has passed, and late_tasks is abort");
    else if (boinc_task->staging == STAGING_FAILED &&
             clock_now() > boinc_task->staged_at + project_retry_unit(project))
        jobs_advance(boinc_task);
    return released || task->at_risk != was_at_risk;
}

static bool report_is_due(const struct boinc_project *project, const struct outlook_project *seen)
{
    bool at_once = seen->report_at_once || project->services->until_idle || project->account->no_new_work ||
                   app_config_reports_at_once(app_files_watch_config(project->app_files)) ||
                   settings_bool(project->services->settings, "report_at_once",
                                 &(struct setting_scope){.project = project->row->url});
    const char *hours = settings_text(project->services->settings, "network_hours", NULL);
    return seen->to_report > 0 &&
           (at_once || !hours_include_now(hours, REPORT_BEFORE_CLOSING_S) || seen->unfinished == 0 ||
            seen->to_report >= REPORT_BATCH || seen->report_age_s >= REPORT_AGE_S ||
            seen->report_deadline_s < REPORT_DEADLINE_S);
}

/* A preference may keep the host from asking for work, and only a contact can bring the news that lifts it.
 */
static bool preferences_are_stale(const struct boinc_project *project)
{
    double age_s = project_server_time(project) - project->account->last_contact;
    return web_preferences_hold(project->services) && !project->account->no_new_work &&
           !project->services->until_idle && age_s > PREFERENCES_LIFE_S;
}

/* Whether there is a reason for contact other than a need for work. */
static bool has_business(const struct boinc_project *project, const struct outlook_project *seen)
{
    const struct boinc_account *account = project->account;
    if (account->detaching)
        return seen->to_report > 0 && seen->unfinished + seen->undelivered == 0;
    if (project->pace.update)
        return true;
    if (project->row->suspended)
        return project->services->until_idle && seen->to_report > 0;
    bool first = account->last_contact == 0 && !account->no_new_work && !project->services->until_idle;
    return first || project->needs_clock || report_is_due(project, seen) || trickles_are_due(project) ||
           preferences_are_stale(project) ||
           (account->next_rpc > 0 && project_server_time(project) >= account->next_rpc);
}

static double wait_for_server(const struct boinc_project *project)
{
    return fmax(fmax(project->pace.delay_until, project->pace.backoff_until) - clock_now(), 0);
}

static const char *project_obstacle(const struct boinc_project *project, const struct outlook_project *seen)
{
    const struct pace *pace = &project->pace;
    if (project->account->detaching)
        return "the project is being detached";
    if (project->row->suspended)
        return "the project is suspended";
    if (project->account->no_new_work)
        return "no-new-work is set";
    if (network_obstacle(project->services))
        return network_obstacle(project->services);
    if (project->hold)
        return project->hold;
    if (project->needs_clock)
        return "its tasks seem to be late, and its server has yet to tell the time";
    if (seen->has_suspended)
        return "one of its tasks is suspended";
    if (lane_problem(project->downloads))
        return "its downloads are failing";
    if (lane_problem(project->uploads) && seen->uploading >= REPORT_BATCH)
        return "too many of its results wait to be uploaded";
    if (g_hash_table_size(project->tasks) >= BOINC_MAX_TASKS / 2)
        return "it has as many tasks as a project may queue";
    if (boinc_client_disk_room(project->client, project->client->host.disk_free) <= 0)
        return "there is no room within disk_limit_gb, disk_limit_percent and disk_min_free_gb";
    if (project->services->until_idle ? pace->bad_tasks >= TOLERATED_BAD_TASKS
                                      : clock_now() < pace->bad_tasks_until)
        return "its latest tasks failed, so it is left alone for a while";
    bool out_of_reach = pace->failures >= TOLERATED_FAILURES || wait_for_server(project) > LONG_DELAY_S;
    return project->services->until_idle && out_of_reach && seen->to_report == 0
               ? "its scheduler cannot be reached"
               : NULL;
}

static bool has_version_for(const struct boinc_project *project, enum boinc_resource resource)
{
    g_autoptr(GPtrArray) versions = versions_listed(project);
    for (unsigned i = 0; i < versions->len; i++) {
        if (((struct boinc_version *)versions->pdata[i])->resource == resource)
            return true;
    }
    return false;
}

static const char *resource_obstacle(const struct boinc_project *project, const struct outlook_project *seen,
                                     enum boinc_resource resource)
{
    /* With only cards to feed, nothing else might ever bring the news of a new application. */
    bool recent = project_server_time(project) < project->account->last_contact + REFUSAL_LIFE_S;
    if (versions_anonymous(project)) {
        if (!has_version_for(project, resource))
            return "neither --builtin nor app_info.xml has an application for it";
    } else if (recent && project->account->no_apps & 1 << resource) {
        return "the project has no application for it";
    } else if (project->account->unwanted & 1 << resource) {
        return "the account's preferences at the project rule it out";
    }
    if (managed_unwanted(project->row) & 1 << resource)
        return "the account manager rules it out";
    if (seen->put_off[resource] >= MAX(seen->places[resource], 1))
        return "its tasks have been put off, and more of them would only pile up";
    /* A contact that is made anyway may as well ask. */
    if (clock_now() < project->pace.dry_until[resource] && !has_business(project, seen))
        return "the project had no work when last asked";
    return NULL;
}

static const char *obstacle(const struct boinc_project *project, const struct outlook_project *seen,
                            enum boinc_resource resource)
{
    const char *reason = project_obstacle(project, seen);
    return reason ? reason : resource_obstacle(project, seen, resource);
}

static char *explain(const struct boinc_project *project, const struct outlook_project *seen,
                     enum boinc_resource resource)
{
    const struct fetch_wish *wish = &project->wishes[resource];
    switch (wish->reason) {
    case FETCH_ASK:
        if (project->contact || wait_for_server(project) == 0)
            return g_strdup("asking for work");
        return g_strdup(project->pace.failures > 0 ? "backing off after a failed contact"
                                                   : "waiting out the delay that the server asked for");
    case FETCH_TOP_UP:
    case FETCH_FULL:
        return g_strdup(seen->unsuited[resource] ? UNSUITED : "the work buffer is full enough");
    case FETCH_NO_DEVICE:
        return g_strdup(seen->unsuited[resource]
                            ? UNSUITED
                            : "every device of this kind is paused, unusable or closed to the project");
    case FETCH_BLOCKED:
        return g_strdup(obstacle(project, seen, resource));
    case FETCH_CAPPED:
        return g_strdup("max_concurrent lets no more of its tasks run within the work buffer");
    case FETCH_BACKUP:
        return g_strdup("its share is 0, so it is asked only when a device is idle");
    case FETCH_OUTRANKED:
        return g_strdup_printf(
            "%s is further below its share",
            ((struct boinc_project *)project->client->projects->pdata[wish->rival])->row->name);
    }
    return NULL;
}

/* Beside cards, a processor that is not to be used needs no explaining. */
static bool is_left_aside(const struct boinc_project *project, enum boinc_resource resource)
{
    const GPtrArray *devices = devices_all(project->services->devices);
    bool has_others = false;
    for (unsigned i = 0; i < devices->len; i++) {
        const struct device *device = devices->pdata[i];
        if (boinc_device_resource(device) != resource)
            has_others = true;
        else if (!device->is_cpu || !device->exclusion)
            return false;
    }
    return has_others;
}

static void note_wishes(struct boinc_project *project, const struct outlook *outlook, unsigned index)
{
    memcpy(project->wishes, outlook->fetch[index].wishes, sizeof project->wishes);
    const struct fetch_project *standing = &outlook->fetch[index];
    project->row->priority = standing->share > 0 ? -standing->usage / standing->share : -INFINITY;
    for (enum boinc_resource resource = 0; resource < BOINC_RESOURCES; resource++) {
        bool exists = false;
        for (int card = 0; card < outlook->forecast.card_count; card++)
            exists |= outlook->forecast.cards[card].resource == resource;
        g_free(project->fetch_notes[resource]);
        project->fetch_notes[resource] = exists && !is_left_aside(project, resource)
                                             ? explain(project, &outlook->projects[index], resource)
                                             : NULL;
    }
}

/* A project that is being detached gets one chance to hear of failed and unfinished tasks. Results wait for
 * it. */
static bool may_leave(const struct boinc_project *project, const struct outlook_project *seen)
{
    if (seen->succeeded > 0 && !project->account->abandoning)
        return false;
    bool hopeless = project->pace.failures > 0 || wait_for_server(project) > LONG_DELAY_S;
    return !project->contact && seen->unfinished == 0 && seen->undelivered == 0 &&
           (hopeless || (seen->to_report == 0 && (seen->uploading == 0 || lane_problem(project->uploads))));
}

/* Returns the seconds until something may change by itself. */
static double act(struct boinc_project *project, const struct outlook_project *seen)
{
    const struct pace *pace = &project->pace;
    /* The user's request for contact overrides the settings, which could else never be changed at the site.
     */
    bool urged = pace->update && network_cause(project->services) != NETWORK_ORDERED_OFF;
    double wait_s = fmax(wait_for_server(project), urged ? 0 : network_off_s(project->services));
    double now = clock_now();
    bool wanted = has_business(project, seen);
    for (int i = 0; i < BOINC_RESOURCES; i++)
        wanted |= project->wishes[i].reason == FETCH_ASK;
    wanted &= !dispatch_is_shutting_down(project->services->dispatch); /* nobody would read the reply */
    if (project->account->detaching && may_leave(project, seen)) {
        timer_set(project->leave, 0);
    } else if (wanted && wait_s == 0 && !project->contact && !project->hold) {
        project->pace.fresh_bad_tasks = 0;
        contact_start(project);
    }

    double moments[] = {wait_s, pace->bad_tasks_until - now,
                        project->account->next_rpc - project_server_time(project),
                        project->contact ? SLOW_CONTACT_S : 0, project_retry_unit(project)};
    double next_s = STEER_INTERVAL_S;
    for (size_t i = 0; i < G_N_ELEMENTS(moments); i++)
        next_s = moments[i] > 0 ? fmin(next_s, moments[i]) : next_s;
    return next_s;
}

static void follow_verdicts(const struct boinc_client *client, const struct forecast *forecast)
{
    for (unsigned i = 0; i < client->projects->len; i++) {
        struct boinc_project *project = client->projects->pdata[i];
        project->queued_s = project->next_deadline = project->at_risk = 0;
        project->needs_clock = false;
    }
    bool changed = false;
    for (int i = 0; i < forecast->task_count; i++)
        changed |= follow_verdict(&forecast->tasks[i]);
    if (changed)
        dispatch_wake(client->services->dispatch);
}

static double host_availability(const struct services *services)
{
    return fmax(uptime_availability(services), LEAST_AVAILABILITY);
}

/* The preferences' buffer is in days of the calendar, as servers take requests to be. The host computes for
 * only this part of them. */
static double buffer_availability(const struct services *services)
{
    const struct setting_value *value = settings_value(services->settings, "work_buffer_hours", NULL);
    return value && value->layer == LAYER_PREFERENCES ? host_availability(services) : 1;
}

double steer_projects(struct boinc_client *client)
{
    for (unsigned i = 0; i < client->projects->len; i++)
        versions_update_builtin(client->projects->pdata[i]);
    double availability = buffer_availability(client->services);
    double buffer_s =
        availability * 3600 * settings_real(client->services->settings, "work_buffer_hours", NULL);
    struct outlook outlook;
    outlook_build(&outlook, client, buffer_s, host_availability(client->services));
    follow_verdicts(client, &outlook.forecast);

    for (unsigned i = 0; i < client->projects->len; i++) {
        const struct boinc_project *project = client->projects->pdata[i];
        bool slow = project->contact && contact_age(project->contact) >= SLOW_CONTACT_S - 1;
        outlook.fetch[i].wait_s = slow ? INFINITY : project->contact ? 0 : wait_for_server(project);
        for (enum boinc_resource resource = 0; resource < BOINC_RESOURCES; resource++)
            outlook.fetch[i].blocked[resource] = obstacle(project, &outlook.projects[i], resource) != NULL;
    }
    double low_s = buffer_s * settings_real(client->services->settings, "work_refill_percent", NULL) / 100;
    fetch_decide(&outlook.forecast, &(struct fetch_policy){low_s, buffer_s, outlook.weights}, outlook.fetch,
                 (int)client->projects->len);

    double next_s = STEER_INTERVAL_S;
    for (unsigned i = 0; i < client->projects->len; i++) {
        for (enum boinc_resource resource = 0; resource < BOINC_RESOURCES; resource++) {
            outlook.fetch[i].wishes[resource].seconds /= availability;
            outlook.fetch[i].wishes[resource].delay_s /= availability;
        }
        note_wishes(client->projects->pdata[i], &outlook, i);
        next_s = fmin(next_s, act(client->projects->pdata[i], &outlook.projects[i]));
    }
    outlook_clear(&outlook);
    return next_s;
}
