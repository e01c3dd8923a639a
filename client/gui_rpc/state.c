/* The calls that list projects, tasks and transfers. Local tasks belong to a project whose URL is "local". */
#include <math.h>

#include "client/base/values.h"
#include "client/core/queue.h"
#include "client/gui_rpc/call.h"
#include "client/sources/boinc/boinc.h"
#include "client/sources/boinc/summary.h"
#include "common/clock.h"

#define TRANSFER_LIMIT 1000 /* for each project and direction */
#define DAY_S 86400

static void write_credit(GString *out, const json_t *project)
{
    xml_put_real(out, "user_total_credit", values_get_real(project, "user_credit"));
    xml_put_real(out, "user_expavg_credit", values_get_real(project, "user_recent_credit"));
    xml_put_real(out, "host_total_credit", values_get_real(project, "host_credit"));
    xml_put_real(out, "host_expavg_credit", values_get_real(project, "host_recent_credit"));
}

/* `project` is its object in the status. */
static void write_project(GString *out, const json_t *project)
{
    double wait_s = values_get_real(project, "contact_wait_s");
    xml_open(out, "project");
    xml_put(out, "master_url", values_get_text(project, "url", ""));
    xml_put(out, "project_name", values_get_text(project, "name", ""));
    xml_put(out, "user_name", values_get_text(project, "user_name", ""));
    xml_put(out, "team_name", values_get_text(project, "team_name", ""));
    xml_put_integer(out, "hostid", values_get_int(project, "host_id"));
    write_credit(out, project);
    xml_put_real(out, "resource_share", values_get_real(project, "resource_share"));
    xml_put_real(out, "min_rpc_time", wait_s > 0 ? clock_wall() + wait_s : 0);
    xml_put_real(out, "last_rpc_time", values_get_real(project, "last_contact"));
    xml_put_integer(out, "nrpc_failures", values_get_text(project, "problem", NULL) != NULL);
    xml_put_real(out, "duration_correction_factor", 1);
    xml_put_flag(out, "suspended_via_gui", json_is_true(json_object_get(project, "suspended")));
    xml_put_flag(out, "dont_request_more_work", json_is_true(json_object_get(project, "no_new_work")));
    xml_put_flag(out, "detach_when_done",
                 json_is_true(json_object_get(project, "detaching")) ||
                     json_is_true(json_object_get(project, "leaving")));
    xml_put_flag(out, "attached_via_acct_mgr", json_is_true(json_object_get(project, "managed")));
    xml_close(out, "project");
}

static void write_projects(struct call *call, bool with_tasks)
{
    const json_t *projects = json_object_get(call->status, "projects");
    for (size_t i = 0; i < json_array_size(projects); i++) {
        const json_t *project = json_array_get(projects, i);
        const struct project *row =
            queue_find_project(call->services->queue, values_get_text(project, "url", ""));
        write_project(call->out, project);
        if (with_tasks && row)
            results_write(call->out, call->services, row, false, true);
    }
}

static void write_results(struct call *call, bool active_only)
{
    const GPtrArray *projects = queue_projects(call->services->queue);
    for (unsigned i = 0; i < projects->len; i++)
        results_write(call->out, call->services, projects->pdata[i], active_only, false);
}

void state_get_all(struct call *call)
{
    GString *out = call->out;
    xml_open(out, "client_state");
    summary_write_host(out, call->services, NULL);
    xml_open(out, "time_stats");
    xml_put_real(out, "client_start_time", call->rpc->started);
    xml_put_real(out, "now", clock_wall());
    xml_close(out, "time_stats");
    write_projects(call, true);
    xml_put(out, "platform_name", BOINC_PLATFORM);
    xml_put_integer(out, "core_client_major_version", BOINC_MAJOR);
    xml_put_integer(out, "core_client_minor_version", BOINC_MINOR);
    xml_put_integer(out, "core_client_release", BOINC_RELEASE);
    xml_put_integer(out, "executing_as_daemon", 1);
    xml_put(out, "platform", BOINC_PLATFORM);
    summary_write_preferences(out, call->services);
    xml_close(out, "client_state");
    call_end(call);
}

void state_get_results(struct call *call)
{
    xml_open(call->out, "results");
    write_results(call, xml_flag(call->arguments, "active_only"));
    xml_close(call->out, "results");
    call_end(call);
}

void state_get_projects(struct call *call)
{
    xml_open(call->out, "projects");
    write_projects(call, false);
    xml_close(call->out, "projects");
    call_end(call);
}

void state_get_simple(struct call *call)
{
    xml_open(call->out, "simple_gui_info");
    write_projects(call, false);
    write_results(call, true);
    xml_close(call->out, "simple_gui_info");
    call_end(call);
}

static void write_transfer(GString *out, const struct project *project, const json_t *transfer)
{
    bool is_upload = g_str_equal(values_get_text(transfer, "direction", ""), "upload");
    xml_open(out, "file_transfer");
    xml_put(out, "project_url", project->url);
    xml_put(out, "project_name", project->name);
    xml_put(out, "name", values_get_text(transfer, "name", ""));
    xml_put_real(out, "nbytes", values_get_real(transfer, "bytes"));
    xml_put_integer(out, "status", is_upload); /* whether the file is here */
    xml_open(out, "persistent_file_xfer");
    xml_put_integer(out, "num_retries", values_get_int(transfer, "failures"));
    xml_put_real(out, "next_request_time", clock_wall() + values_get_real(transfer, "retry_s"));
    xml_put_real(out, "last_bytes_xferred", values_get_real(transfer, "done_bytes"));
    xml_put_integer(out, "is_upload", is_upload);
    xml_close(out, "persistent_file_xfer");
    if (json_is_true(json_object_get(transfer, "active"))) {
        xml_open(out, "file_xfer");
        xml_put_real(out, "bytes_xferred", values_get_real(transfer, "done_bytes"));
        xml_close(out, "file_xfer");
    }
    xml_close(out, "file_transfer");
}

void state_get_transfers(struct call *call)
{
    const GPtrArray *projects = queue_projects(call->services->queue);
    xml_open(call->out, "file_transfers");
    for (unsigned i = 0; i < projects->len; i++) {
        json_auto_t *transfers = boinc_transfers(projects->pdata[i], TRANSFER_LIMIT);
        for (size_t j = 0; j < json_array_size(transfers); j++)
            write_transfer(call->out, projects->pdata[i], json_array_get(transfers, j));
    }
    xml_close(call->out, "file_transfers");
    call_end(call);
}

/* No history of credit is kept, so a project has one day: that of its latest contact. */
void state_get_statistics(struct call *call)
{
    const json_t *projects = json_object_get(call->status, "projects");
    xml_open(call->out, "statistics");
    for (size_t i = 0; i < json_array_size(projects); i++) {
        const json_t *project = json_array_get(projects, i);
        double contact = values_get_real(project, "last_contact");
        if (contact <= 0)
            continue;
        xml_open(call->out, "project_statistics");
        xml_put(call->out, "master_url", values_get_text(project, "url", ""));
        xml_open(call->out, "daily_statistics");
        xml_put_real(call->out, "day", floor(contact / DAY_S) * DAY_S);
        write_credit(call->out, project);
        xml_close(call->out, "daily_statistics");
        xml_close(call->out, "project_statistics");
    }
    xml_close(call->out, "statistics");
    call_end(call);
}
