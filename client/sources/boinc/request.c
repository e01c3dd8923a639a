#include "client/sources/boinc/request.h"

#include <math.h>
#include <string.h>

#include "client/boinc/app_config.h"
#include "client/boinc/bounds.h"
#include "client/boinc/preferences.h"
#include "client/devices/devices.h"
#include "client/scheduler/dispatch.h"
#include "client/sources/boinc/app_files_watch.h"
#include "client/sources/boinc/boinc_client.h"
#include "client/sources/boinc/estimate.h"
#include "client/sources/boinc/files.h"
#include "client/sources/boinc/managed.h"
#include "client/sources/boinc/project.h"
#include "client/sources/boinc/trickles.h"
#include "client/sources/boinc/uptime.h"
#include "client/sources/boinc/versions.h"
#include "client/sources/boinc/web_preferences.h"
#include "client/xml/writer.h"

static const double GIB = 1 << 30;

static GString *begin(const char *root)
{
    GString *out = g_string_new(NULL);
    xml_open(out, root);
    xml_put_integer(out, "core_client_major_version", BOINC_MAJOR);
    xml_put_integer(out, "core_client_minor_version", BOINC_MINOR);
    xml_put_integer(out, "core_client_release", BOINC_RELEASE);
    return out;
}

GString *request_file_size(const struct boinc_file *file)
{
    GString *out = begin("data_server_request");
    xml_put(out, "get_file_size", file->name);
    xml_close(out, "data_server_request");
    return out;
}

GString *request_upload(const struct boinc_file *file, int64_t offset)
{
    GString *out = begin("data_server_request");
    xml_open(out, "file_upload");
    xml_open(out, "file_info");
    xml_put(out, "name", file->name);
    xml_put_lines(out, "xml_signature", file->xml_signature);
    g_string_append_printf(out, "<max_nbytes>%.0f</max_nbytes>\n", file->max_nbytes);
    xml_close(out, "file_info");
    xml_put_integer(out, "nbytes", (int64_t)file->nbytes);
    xml_put(out, "md5_cksum", file->md5_cksum);
    xml_put_integer(out, "offset", offset);
    xml_open(out, "data");
    return out;
}

static GPtrArray *devices_of(const struct boinc_project *project, enum boinc_resource resource)
{
    const GPtrArray *all = devices_all(project->services->devices);
    GPtrArray *devices = g_ptr_array_new();
    for (unsigned i = 0; i < all->len; i++) {
        struct device *device = all->pdata[i];
        if (device->present && boinc_device_resource(device) == resource &&
            !versions_exclusion(project, NULL, device))
            g_ptr_array_add(devices, device);
    }
    return devices;
}

static struct host_demand demand_for(const struct boinc_project *project, enum boinc_resource resource)
{
    const struct fetch_wish *wish = &project->wishes[resource];
    if (wish->reason != FETCH_ASK && wish->reason != FETCH_TOP_UP)
        return (struct host_demand){0};
    g_autoptr(GPtrArray) devices = devices_of(project, resource);
    double ratio = 1;
    int places = 1;
    for (unsigned i = 0; i < devices->len; i++) {
        const struct device *device = devices->pdata[i];
        ratio = fmax(ratio, estimate_ratio(project->account->speeds, NULL, NULL, device->name));
        places = MAX(places, dispatch_places(project->services->dispatch, device));
    }
    /* The server counts in its own estimates, so where those have proved too low it is asked for less. Our
     * own search claims a whole device for each task. */
    return (struct host_demand){
        .seconds = fmax(wish->seconds / ratio, 1),
        .instances = (double)wish->free_places / (project->builtin_versions->len > 0 ? 1 : places),
        .delay_s = wish->free_places > 0 ? 0 : wish->delay_s,
    };
}

static void write_demands(GString *out, const struct boinc_project *project)
{
    struct host_demand processor = demand_for(project, BOINC_CPU);
    double seconds = processor.seconds;
    xml_open(out, "coprocs");
    for (enum boinc_resource resource = BOINC_NVIDIA; resource < BOINC_RESOURCES; resource++) {
        g_autoptr(GPtrArray) devices = devices_of(project, resource);
        struct host_demand demand = demand_for(project, resource);
        for (unsigned i = 0; i < devices->len; i++)
            demand.memory_bytes =
                fmax(demand.memory_bytes, dispatch_memory(project->services->dispatch, devices->pdata[i]));
        if (devices->len > 0)
            host_write_cards(out, devices, &demand);
        if (versions_anonymous(project))
            seconds = fmax(seconds, demand.seconds); /* all that an old server looks at */
    }
    xml_close(out, "coprocs");
    xml_put_real(out, "work_req_seconds", seconds);
    xml_put_real(out, "cpu_req_secs", processor.seconds);
    xml_put_real(out, "cpu_req_instances", processor.instances);
    xml_put_real(out, "estimated_delay", processor.delay_s);
}

static void write_limits(GString *out, const struct boinc_project *project)
{
    const struct boinc_client *client = project->client;
    double room = fmax(boinc_client_disk_room(client, client->host.disk_free), 1);
    json_auto_t *preferences = web_preferences_working(project->services);
    /* The server sends no task that these rule out, so they say what holds here. */
    json_object_update_new(preferences, json_pack("{sf si si si}", "disk_max_used_gb",
                                                  (client->file_bytes + room) / GIB, "disk_max_used_pct", 100,
                                                  "ram_max_used_busy_pct", 90, "ram_max_used_idle_pct", 90));
    xml_open(out, "working_global_preferences");
    preferences_write(out, preferences);
    xml_close(out, "working_global_preferences");
    uptime_write(out, project->services);
    xml_open(out, "disk_usage");
    xml_put_real(out, "d_boinc_used_total", client->file_bytes);
    xml_close(out, "disk_usage");
}

static void write_sticky_file(GString *out, const struct boinc_file *file, bool present, GHashTable *listed)
{
    if (!g_hash_table_add(listed, file->name))
        return;
    xml_open(out, "file_info");
    xml_put(out, "name", file->name);
    xml_put_real(out, "nbytes", file->nbytes);
    xml_put_integer(out, "status", present);
    xml_close(out, "file_info");
}

/* Those on their way count too, or a server that sends work to suit a host's files would start it on more. */
static void write_sticky_files(GString *out, const struct boinc_project *project)
{
    g_autoptr(GHashTable) listed = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; i < project->account->sticky->len; i++)
        write_sticky_file(out, project->account->sticky->pdata[i], true, listed);
    GHashTableIter walk;
    g_hash_table_iter_init(&walk, project->tasks);
    for (struct boinc_task *each; g_hash_table_iter_next(&walk, NULL, (void **)&each);) {
        for (unsigned i = 0; each->task->phase == TASK_FETCHING && i < each->files->len; i++) {
            const struct boinc_file *file = files_describe(project, each->files->pdata[i]);
            if (file && file->sticky)
                write_sticky_file(out, file, false, listed);
        }
    }
}

static void write_version(GString *out, const struct boinc_version *version, const struct xml *config)
{
    struct app_choices chosen =
        app_config_choices(version->origin == BOINC_BUILT_IN ? NULL : config, version);
    xml_open(out, "app_version");
    xml_put(out, "app_name", version->app_name);
    xml_put_integer(out, "version_num", version->version_num);
    xml_put(out, "platform", *version->platform ? version->platform : BOINC_PLATFORM);
    xml_put_real(out, "avg_ncpus", chosen.cpu_usage > 0 ? chosen.cpu_usage : version->avg_ncpus);
    xml_put_real(out, "flops", versions_flops(version));
    if (*version->plan_class)
        xml_put(out, "plan_class", version->plan_class);
    if (version->resource != BOINC_CPU) {
        xml_open(out, "coproc");
        /* The one spelling that old and new servers both know. */
        xml_put(out, "type",
                version->resource == BOINC_NVIDIA ? "CUDA" : boinc_resource_name(version->resource));
        xml_put_real(out, "count", chosen.gpu_usage > 0 ? chosen.gpu_usage : version->gpu_usage);
        xml_close(out, "coproc");
    }
    xml_close(out, "app_version");
}

/* Making text safe lengthens it, and a server drops a log that does not fit. */
static void write_end_of(GString *out, const char *text)
{
    enum { ROOM = BOINC_MAX_TEXT_BYTES - 4096 };
    g_autoptr(GString) safe = g_string_new(NULL);
    xml_append_cdata(safe, text);
    g_string_append(out,
                    safe->len > ROOM ? g_utf8_find_next_char(safe->str + safe->len - ROOM, NULL) : safe->str);
}

static void write_log(GString *out, const struct boinc_task *boinc_task)
{
    const struct task *task = boinc_task->task;
    g_autofree char *version = g_strdup_printf("%d.%d.%d", BOINC_MAJOR, BOINC_MINOR, BOINC_RELEASE);
    const char *message = *boinc_task->job->message ? boinc_task->job->message : task->error;
    xml_open(out, "stderr_out");
    xml_put(out, "core_client_version", version);
    g_string_append(out, "<![CDATA[\n");
    if (message) {
        xml_open(out, "message");
        xml_append_cdata(out, message);
        g_string_append(out, "\n</message>\n");
    }
    xml_open(out, "stderr_txt");
    write_end_of(out, boinc_task->job->stderr_txt);
    g_string_append(out, "\n" PACKAGE_STRING);
    if (task->device_name) {
        g_string_append(out, " on ");
        xml_append_cdata(out, task->device_name);
        if (!isnan(task->times.gpu_s))
            g_string_append_printf(out, ": GPU time %.2f s", task->times.gpu_s);
    }
    g_string_append(out, "\n</stderr_txt>\n]]>\n");
    xml_close(out, "stderr_out");
}

static void write_result(GString *out, const struct boinc_task *boinc_task)
{
    const struct boinc_job *job = boinc_task->job;
    const struct boinc_version *version =
        versions_find(boinc_task); /* a volunteer may have changed its number */
    xml_open(out, "result");
    xml_put(out, "name", boinc_task->task->name);
    xml_put_real(out, "final_cpu_time", boinc_task->task->times.cpu_s);
    xml_put_real(out, "final_elapsed_time", boinc_task->task->times.elapsed_s);
    xml_put_integer(out, "exit_status", job->exit_status);
    xml_put_integer(out, "state", job->state);
    xml_put(out, "platform", *job->platform ? job->platform : BOINC_PLATFORM);
    xml_put_integer(out, "version_num", job->version_num);
    if (*job->plan_class)
        xml_put(out, "plan_class", job->plan_class);
    xml_put_integer(out, "app_version_num", version ? version->version_num : job->version_num);
    write_log(out, boinc_task);
    for (unsigned i = 0; i < job->outputs->len; i++) {
        const struct boinc_file *file = job->outputs->pdata[i];
        if (!file->uploaded || !file->urls[0])
            continue;
        xml_open(out, "file_info");
        xml_put(out, "name", file->name);
        xml_put_real(out, "nbytes", file->nbytes);
        xml_put_real(out, "max_nbytes", file->max_nbytes);
        xml_put(out, "md5_cksum", file->md5_cksum);
        for (char **url = file->urls; *url; url++)
            xml_put(out, "upload_url", *url);
        xml_close(out, "file_info");
    }
    xml_close(out, "result");
}

static void write_other_result(GString *out, const struct boinc_task *boinc_task, GPtrArray *versions)
{
    unsigned index = 0;
    xml_open(out, "other_result");
    xml_put(out, "name", boinc_task->task->name);
    if (g_ptr_array_find(versions, versions_find(boinc_task), &index))
        xml_put_integer(out, "app_version", index);
    if (*boinc_task->job->plan_class)
        xml_put(out, "plan_class", boinc_task->job->plan_class);
    xml_close(out, "other_result");
}

static void write_tasks(GString *out, const struct boinc_project *project)
{
    g_autoptr(GPtrArray) versions = versions_listed(project);
    g_autoptr(GPtrArray) tasks = queue_tasks(project->services->queue, project->row);
    g_autoptr(GString) others = g_string_new(NULL);
    for (unsigned i = 0; i < tasks->len; i++) {
        const struct boinc_task *boinc_task = g_hash_table_lookup(project->tasks, tasks->pdata[i]);
        if (boinc_task->reported)
            write_result(out, boinc_task);
        else
            write_other_result(others, boinc_task, versions);
    }
    xml_open(out, "app_versions");
    for (unsigned i = 0; i < versions->len; i++)
        write_version(out, versions->pdata[i], app_files_watch_config(project->app_files));
    xml_close(out, "app_versions");
    xml_open(out, "other_results");
    g_string_append(out, others->str);
    xml_close(out, "other_results");
}

static void write_load(GString *out, const struct boinc_task *boinc_task, bool named)
{
    static const char *const COUNTS[BOINC_RESOURCES] = {NULL, "ncudas", "natis", "nintel_gpus"};
    const struct task *task = boinc_task->task;
    const struct boinc_version *version = versions_find(boinc_task);
    if (task->outcome || task->remaining_s <= 0 || !version)
        return;
    double share = task->gpu_share > 0 ? task->gpu_share : version->gpu_usage;
    xml_open(out, "ip_result");
    if (named)
        xml_put(out, "name", task->name);
    xml_put_real(out, "report_deadline", task->deadline);
    xml_put_real(out, "time_remaining", task->remaining_s / share);
    xml_put_real(out, "avg_ncpus", task->cpus > 0 ? task->cpus : version->avg_ncpus);
    if (COUNTS[version->resource])
        xml_put_real(out, COUNTS[version->resource], share);
    xml_close(out, "ip_result");
}

/* For a server that plays the host's queue through before it adds to it. It needs no other project's names.
 */
static void write_workload(GString *out, const struct boinc_project *project)
{
    xml_open(out, "in_progress_results");
    for (unsigned i = 0; i < project->client->projects->len; i++) {
        const struct boinc_project *each = project->client->projects->pdata[i];
        GHashTableIter walk;
        g_hash_table_iter_init(&walk, each->tasks);
        for (void *boinc_task; g_hash_table_iter_next(&walk, NULL, &boinc_task);)
            write_load(out, boinc_task, each == project);
    }
    xml_close(out, "in_progress_results");
}

static double id_made_at(const struct boinc_account *account)
{
    return account->cpid_time > 0 ? account->cpid_time : account->user_create_time;
}

/* Each project adopts the id that it is sent. So all the accounts with one e-mail address come to have that
 * of the oldest, by which their credit is added up. */
static void write_user_id(GString *out, const struct boinc_project *project)
{
    const struct boinc_account *oldest = NULL;
    for (unsigned i = 0; *project->account->email_hash && i < project->client->projects->len; i++) {
        const struct boinc_account *each =
            ((struct boinc_project *)project->client->projects->pdata[i])->account;
        if (*each->cross_project_id && strcmp(each->email_hash, project->account->email_hash) == 0 &&
            (!oldest || id_made_at(each) < id_made_at(oldest)))
            oldest = each;
    }
    if (oldest)
        xml_put(out, "cross_project_id", oldest->cross_project_id);
}

GString *request_scheduler(const struct boinc_project *project)
{
    const struct boinc_account *account = project->account;
    GString *out = begin("scheduler_request");
    xml_put(out, "authenticator", account->key);
    xml_put_integer(out, "hostid", account->hostid);
    xml_put_integer(out, "rpc_seqno", account->rpc_seqno);
    xml_put(out, "client_brand", PACKAGE_STRING);
    /* Without it the server takes us for a stock client on this machine, and writes off that one's tasks. */
    xml_put_integer(out, "allow_multiple_clients", 1);
    xml_put_integer(out, "dont_send_work", account->no_new_work);
    xml_put_integer(out, "client_cap_plan_class", 1);
    xml_put_real(out, "resource_share_fraction", 1);
    xml_put_real(out, "duration_correction_factor", 1);
    xml_put(out, "platform_name", versions_anonymous(project) ? "anonymous" : BOINC_PLATFORM);
    if (!versions_anonymous(project) && project->client->host.other_platform) {
        xml_open(out, "alt_platform");
        xml_put(out, "name", project->client->host.other_platform);
        xml_close(out, "alt_platform");
    }
    if (*account->code_sign_key)
        xml_put_lines(out, "code_sign_key", account->code_sign_key);
    write_user_id(out, project);
    managed_write_keywords(out, project->services);
    write_limits(out, project);
    host_write(out, &project->client->host, account->host_cpid);
    write_demands(out, project);
    write_sticky_files(out, project);
    trickles_write(out, project);
    write_tasks(out, project);
    if (account->send_full_workload)
        write_workload(out, project);
    xml_close(out, "scheduler_request");
    return out;
}
