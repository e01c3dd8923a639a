/* The table of all GUI RPC calls, and the answers that are too short for a file of their own. */
#include "client/api/control.h"
#include "client/gui_rpc/call.h"
#include "client/sources/boinc/boinc.h"
#include "client/sources/boinc/summary.h"
#include "common/log.h"

static void exchange_versions(struct call *call)
{
    xml_open(call->out, "server_version");
    xml_put_integer(call->out, "major", BOINC_MAJOR);
    xml_put_integer(call->out, "minor", BOINC_MINOR);
    xml_put_integer(call->out, "release", BOINC_RELEASE);
    xml_close(call->out, "server_version");
    call_end(call);
}

static void get_host_info(struct call *call)
{
    summary_write_host(call->out, call->services, NULL);
    call_end(call);
}

static void get_preferences(struct call *call)
{
    summary_write_preferences(call->out, call->services);
    call_end(call);
}

/* Fails the call if there is none. boinccmd makes a URL even of "local". */
static struct project *named_project(struct call *call)
{
    const char *url = xml_string(call->arguments, "project_url", "");
    struct project *project = control_find_project(
        call->services->queue, g_str_equal(url, "http://" PROJECT_LOCAL "/") ? PROJECT_LOCAL : url);
    if (!project)
        call_fail(call, "No such project");
    return project;
}

static void act_on_project(struct call *call)
{
    struct project *project = named_project(call);
    g_autoptr(GError) error = NULL;
    if (project && control_project(call->services, project, call->variant, &error))
        call_succeed(call);
    else if (project)
        call_fail(call, error->message);
}

static void act_on_task(struct call *call)
{
    const struct project *project = named_project(call);
    if (!project)
        return;
    struct task *task =
        queue_find_name(call->services->queue, project, xml_string(call->arguments, "name", ""));
    if (!task || task->outcome) {
        call_fail(call, task ? "the task has ended" : "no such result");
        return;
    }
    control_task(call->services, task, call->variant);
    call_succeed(call);
}

enum { TRANSFER_RETRY, TRANSFER_ABORT };

static void act_on_transfer(struct call *call)
{
    const char *name = xml_string(call->arguments, "filename", "");
    struct project *project = named_project(call);
    if (project &&
        (call->variant == TRANSFER_ABORT ? boinc_abort_transfer : boinc_retry_transfer)(project, name))
        call_succeed(call);
    else if (project)
        call_fail(call, "No such transfer waiting");
}

static void retry_transfers(struct call *call)
{
    const GPtrArray *projects = queue_projects(call->services->queue);
    for (unsigned i = 0; i < projects->len; i++)
        boinc_retry_transfer(projects->pdata[i], NULL);
    call_succeed(call);
}

/* Volunteers' files are read again by themselves. */
static void reload(struct call *call)
{
    call_post(call, "/api/reload", json_object());
}

static void quit(struct call *call)
{
    call->then_quit = true;
    xml_put_flag(call->out, "success", true);
    call_end(call);
}

static void ignore(struct call *call)
{
    xml_put_flag(call->out, "success", true);
    call_end(call);
}

static void skip_benchmarks(struct call *call)
{
    log_info("no benchmark is run, since pulsard takes speeds from the cards and from finished tasks");
    ignore(call);
}

static void refuse_settings(struct call *call)
{
    call_fail(call, "pulsard takes its settings from pulsard.conf and from 'pulsard set'");
}

/* What the tools ask for by themselves, and pulsard does not have. */
enum { INITIAL_PROJECT, NEWER_VERSION, TRAFFIC, CC_CONFIG, PROXY };

static void give_nothing(struct call *call)
{
    static const char *const elements[] = {"get_project_init_status", "newer_version", "daily_xfers",
                                           "cc_config", "proxy_info"};
    xml_open(call->out, elements[call->variant]);
    xml_close(call->out, elements[call->variant]);
    call_end(call);
}

#define LOOK (CALL_OPEN | CALL_STATUS)

static const struct call_kind kinds[] = {
    {"exchange_versions", exchange_versions, CALL_OPEN},
    {"get_state", state_get_all, LOOK},
    {"get_results", state_get_results, CALL_OPEN},
    {"get_project_status", state_get_projects, LOOK},
    {"get_simple_gui_info", state_get_simple, LOOK},
    {"get_file_transfers", state_get_transfers, CALL_OPEN},
    {"get_statistics", state_get_statistics, LOOK},
    {"get_cc_status", modes_get, LOOK},
    {"get_host_info", get_host_info, CALL_OPEN},
    {"get_disk_usage", machine_get_disk_usage, CALL_OPEN},
    {"get_messages", messages_get, CALL_LOG},
    {"get_message_count", messages_get_count, CALL_OPEN},
    {"get_notices", messages_get_notices},
    {"get_notices_public", messages_get_notices, CALL_OPEN},
    {"get_global_prefs_working", get_preferences},
    {"get_global_prefs_file", documents_get_preferences},
    {"get_global_prefs_override", documents_get_override},
    {"get_app_config", documents_get_app_config},
    {"get_all_projects_list", documents_get_project_list, CALL_OPEN},
    {"get_old_results", history_get, CALL_OPEN},

    {"get_project_config", joining_get_configuration},
    {"get_project_config_poll", joining_poll_configuration},
    {"lookup_account", joining_look_up},
    {"lookup_account_poll", joining_poll_lookup},
    {"create_account", joining_create_account},
    {"create_account_poll", joining_poll_lookup},
    {"project_attach", joining_attach, CALL_WRITES},
    {"project_attach_poll", joining_poll_attach},
    {"acct_mgr_rpc", managing_start, CALL_WRITES},
    {"acct_mgr_rpc_poll", managing_poll},
    {"acct_mgr_info", managing_get_info, LOOK},

    {"project_update", act_on_project, CALL_WRITES, PROJECT_UPDATE},
    {"project_suspend", act_on_project, CALL_WRITES, PROJECT_SUSPEND},
    {"project_resume", act_on_project, CALL_WRITES, PROJECT_RESUME},
    {"project_nomorework", act_on_project, CALL_WRITES, PROJECT_NO_NEW_WORK},
    {"project_allowmorework", act_on_project, CALL_WRITES, PROJECT_ALLOW_WORK},
    {"project_reset", act_on_project, CALL_WRITES, PROJECT_RESET},
    {"project_detach", act_on_project, CALL_WRITES, PROJECT_DETACH},
    {"suspend_result", act_on_task, CALL_WRITES, TASK_SUSPEND},
    {"resume_result", act_on_task, CALL_WRITES, TASK_RESUME},
    {"abort_result", act_on_task, CALL_WRITES, TASK_CANCEL},
    {"retry_file_transfer", act_on_transfer, CALL_WRITES, TRANSFER_RETRY},
    {"abort_file_transfer", act_on_transfer, CALL_WRITES, TRANSFER_ABORT},
    {"network_available", retry_transfers, CALL_WRITES},
    {"set_run_mode", modes_set_run},
    {"set_gpu_mode", modes_set_run},
    {"set_network_mode", modes_set_network},
    {"set_global_prefs_override", documents_set_override},
    {"set_app_config", documents_set_app_config},
    {"run_benchmarks", skip_benchmarks},
    {"read_cc_config", reload},
    {"read_global_prefs_override", reload},
    {"quit", quit},

    {"get_project_init_status", give_nothing, 0, INITIAL_PROJECT},
    {"get_newer_version", give_nothing, CALL_OPEN, NEWER_VERSION},
    {"get_daily_xfer_history", give_nothing, CALL_OPEN, TRAFFIC},
    {"get_cc_config", give_nothing, 0, CC_CONFIG},
    {"get_proxy_settings", give_nothing, 0, PROXY},
    {"set_language", ignore},
    {"set_cc_config", refuse_settings},
    {"set_proxy_settings", refuse_settings},
};

const struct call_kind *calls_find(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
        if (g_str_equal(kinds[i].name, name))
            return &kinds[i];
    return NULL;
}
