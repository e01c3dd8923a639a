#include "client/sources/boinc/project.h"

#include <math.h>
#include <string.h>

#include "client/base/timer.h"
#include "client/base/values.h"
#include "client/boinc/app_files.h"
#include "client/boinc/bounds.h"
#include "client/boinc/fields.h"
#include "client/boinc/url.h"
#include "client/settings/settings.h"
#include "client/sources/boinc/app_files_watch.h"
#include "client/sources/boinc/boinc_client.h"
#include "client/sources/boinc/contact.h"
#include "client/sources/boinc/files.h"
#include "client/sources/boinc/jobs.h"
#include "client/sources/boinc/managed.h"
#include "client/sources/boinc/outcome.h"
#include "client/sources/boinc/project_files.h"
#include "client/sources/boinc/transfer.h"
#include "client/sources/boinc/web_preferences.h"
#include "common/clock.h"
#include "common/log.h"

enum { KEPT_MESSAGES = 10 };

/* Clocks that agree this well are taken to agree. */
static const double LEAST_SKEW_S = 60;

double project_server_time(const struct boinc_project *project)
{
    return clock_boot() + project->clock_offset;
}

void project_set_server_time(struct boinc_project *project, double time)
{
    double skew_s = time - clock_wall();
    project->clock_known = true;
    project->account->skew_s = fabs(skew_s) < LEAST_SKEW_S ? 0 : skew_s;
    project->clock_offset = clock_wall() + project->account->skew_s - clock_boot();
}

char *project_make_host_cpid(void)
{
    g_autofree char *random = g_uuid_string_random();
    return g_compute_checksum_for_string(G_CHECKSUM_MD5, random, -1);
}

void project_renew_host_cpid(struct boinc_project *project)
{
    g_autofree char *fresh = project_make_host_cpid();
    log_info(
        "%s: it takes this for a new computer, as after a copy of the state; the cross-project id is now %s",
        project->row->name, fresh);
    for (unsigned i = 0; i < project->client->projects->len; i++) {
        struct boinc_project *each = project->client->projects->pdata[i];
        fields_set_text(&each->account->host_cpid, fresh);
        project_save(each);
    }
}

/* One id for this installation, whatever the project, and never a stock client's. */
static void choose_host_cpid(struct boinc_project *project)
{
    g_autofree char *fresh = project_make_host_cpid();
    const struct boinc_project *first = project->client->projects->pdata[0];
    fields_set_text(&project->account->host_cpid, first == project ? fresh : first->account->host_cpid);
}

static char *folder_of(const struct services *services, const char *parent, const struct project *row)
{
    g_autofree char *name = url_folder_name(row->url);
    return g_build_filename(services->state_dir, parent, name, NULL);
}

static void clear_folder(void *data)
{
    g_autofree char *dir = data;
    app_files_remove_the_rest(dir);
}

void project_remove(struct services *services, struct project *row)
{
    g_autofree char *dir = folder_of(services, "projects", row);
    g_autofree char *scratch_dir = folder_of(services, "transfers", row);
    if (services->dispatch) {
        pool_run(services->pool, clear_folder, NULL, g_steal_pointer(&dir));
        pool_remove(services->pool, scratch_dir);
    } else { /* a command without a daemon exits too soon for the pool */
        app_files_remove_the_rest(dir);
        pool_remove_now(scratch_dir);
    }
    web_preferences_leave(services, row->url);
    queue_remove_project(services->queue, row);
}

static void finish_detach(void *data)
{
    struct boinc_project *project = data;
    struct services *services = project->services;
    struct project *row = project->row;
    if (!project->account->detaching)
        return;
    g_autoptr(GList) all = g_hash_table_get_values(project->tasks);
    for (GList *item = all; item; item = item->next)
        outcome_retire(item->data);
    log_info("%s: detached", row->name);
    project_close(project);
    project_remove(services, row);
}

struct boinc_project *project_open(struct services *services, struct project *row)
{
    struct boinc_project *project = g_rc_box_new0(struct boinc_project);
    struct boinc_account *account = boinc_account_from_json(row->source_data);
    project->services = services;
    project->row = row;
    project->account = account;
    project->dir = folder_of(services, "projects", row);
    project->scratch_dir = folder_of(services, "transfers", row);
    project->tasks = g_hash_table_new_full(NULL, NULL, NULL, jobs_forget);
    project->builtin_versions = g_ptr_array_new_with_free_func(boinc_version_free);
    project->downloads = lane_create(project);
    project->uploads = lane_create(project);
    project->leave = timer_new(services->base, finish_detach, project);
    project->clock_offset = clock_wall() + account->skew_s - clock_boot();
    /* A clock that was set back does not make the delay longer than the server asked for. */
    project->pace.delay_until = clock_now() + fmin(account->delay_until - clock_wall(), account->delay_s);
    project->client = services->boinc;
    boinc_client_add(project->client, project);
    if (!*account->host_cpid)
        choose_host_cpid(project);
    files_open(project);
    project_files_open(project);
    project->app_files = app_files_watch_open(project);
    g_autoptr(GPtrArray) tasks = queue_tasks(services->queue, row);
    for (unsigned i = 0; i < tasks->len; i++)
        jobs_restore(project, tasks->pdata[i]);
    files_sweep(project);
    return project;
}

void project_close(struct boinc_project *project)
{
    project->row->source_state = NULL;
    contact_cancel(project);
    g_hash_table_unref(project->tasks);
    files_close(project);
    app_files_watch_close(project->app_files);
    lane_destroy(project->downloads);
    lane_destroy(project->uploads);
    timer_destroy(project->leave);
    boinc_client_remove(project->client, project);
    g_ptr_array_unref(project->builtin_versions);
    g_clear_pointer(&project->volunteer_versions, g_ptr_array_unref);
    boinc_account_free(project->account);
    for (int i = 0; i < BOINC_RESOURCES; i++)
        g_free(project->fetch_notes[i]);
    g_free(project->dir);
    g_free(project->scratch_dir);
    g_free(project->hold);
    g_free(project->problem);
    project->closed = true;
    g_rc_box_release(project);
}

struct boinc_project *project_of(const struct project *row)
{
    return row->source == &boinc_source ? row->source_state : NULL;
}

struct boinc_project *project_keep(struct boinc_project *project)
{
    return g_rc_box_acquire(project);
}

bool project_release(struct boinc_project *project)
{
    bool open = !project->closed;
    g_rc_box_release(project);
    return open;
}

void project_save(struct boinc_project *project)
{
    const struct boinc_account *account = project->account;
    boinc_account_to_json(account, project->row->source_data);
    /* For the header of our search's results. */
    json_object_set_new(project->row->source_data, "author",
                        json_pack("{si so si ss}", "user_id", account->userid, "user_name",
                                  values_text(account->user_name), "host_id", account->hostid, "host_cpid",
                                  account->host_cpid));
    queue_save_project(project->services->queue, project->row);
}

double project_setting(const struct boinc_project *project, const char *name)
{
    return settings_real(project->services->settings, name,
                         &(struct setting_scope){.project = project->row->url});
}

double project_share(const struct boinc_project *project)
{
    double share = project_setting(project, "resource_share");
    return share >= 0 ? share : managed_share(project->row, project->account->resource_share);
}

double project_retry_unit(const struct boinc_project *project)
{
    double unit_s = project_setting(project, "retry_seconds");
    return project->services->until_idle ? fmin(unit_s, 0.5) : unit_s; /* someone is waiting */
}

struct http_call *project_call(struct boinc_project *project, struct http_request *request,
                               http_done_fn *done, void *data)
{
    request->route = boinc_project_route(project->services, project->row->url);
    return http_start(project->client->http, request, done, data);
}

/* Real keys have 32 digits or more. A much shorter one would be found inside ordinary words. */
enum { SHORTEST_KEY = 8 };

void project_add_message(struct boinc_project *project, const char *priority, const char *text)
{
    g_autoptr(GString) plain = g_string_new(text);
    if (strlen(project->account->key) >= SHORTEST_KEY) /* anyone on the host may read the messages */
        g_string_replace(plain, project->account->key, "(account key)", 0);
    g_string_truncate(plain, BOINC_MAX_FIELD_BYTES);
    if (g_string_replace(plain, "_(\"", "", 0) > 0) /* marks for translators */
        g_string_replace(plain, "\")", "", 0);
    g_autofree char *line = log_printable(g_strdelimit(plain->str, "\r\n\t", ' '));
    bool notice = priority && strcmp(priority, "low") != 0;
    log_write(notice ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO, "%s says: %s", project->row->name, line);

    json_t *latest = json_object_get(project->account->messages, "latest");
    if (!json_is_array(latest))
        json_object_set_new(project->account->messages, "latest", latest = json_array());
    for (size_t i = json_array_size(latest); i-- > 0;) {
        if (strcmp(values_get_text(json_array_get(latest, i), "text", ""), line) == 0)
            json_array_remove(latest, i);
    }
    json_array_append_new(latest, json_pack("{sf ss ss}", "time", clock_wall(), "priority",
                                            notice ? "notice" : "low", "text", line));
    if (json_array_size(latest) > KEPT_MESSAGES)
        json_array_remove(latest, 0);
}
