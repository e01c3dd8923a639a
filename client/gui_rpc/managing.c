/* The calls about the account manager. A tool starts a join or a sync, and then polls for its end. */
#include <string.h>

#include "client/base/values.h"
#include "client/gui_rpc/call.h"
#include "client/sources/boinc/attach.h"
#include "client/sources/boinc/manager/manager.h"

#define HASHED "hash:"

static void on_answer(enum api_status status, json_t *reply, void *data)
{
    struct gui_rpc *rpc = data;
    rpc->managing.open--;
    rpc->managing.error = status == API_OK ? 0 : manager_error_number(rpc->services);
    g_strlcpy(rpc->managing.problem, values_get_text(reply, "error", ""), sizeof rpc->managing.problem);
}

static json_t *join_with(const struct xml *arguments)
{
    const char *name = xml_string(arguments, "name", ""), *password = xml_string(arguments, "password", "");
    g_autofree char *hash = g_str_has_prefix(password, HASHED) ? g_strdup(password + strlen(HASHED))
                                                               : attach_password_hash(name, password);
    return json_pack("{ss so so so}", "action", "join", "url", values_text(xml_string(arguments, "url", "")),
                     "name", values_text(name), "password_hash", values_text(hash));
}

void managing_start(struct call *call)
{
    struct gui_rpc *rpc = call->rpc;
    bool syncs = xml_flag(call->arguments, "use_config_file");
    const char *url = xml_string(call->arguments, "url", NULL);
    if (!syncs && !url) {
        call_fail(call, "acct_mgr_rpc needs <url> or <use_config_file/>");
        return;
    }
    json_auto_t *body =
        syncs || !*url ? json_pack("{ss}", "action", syncs ? "sync" : "leave") : join_with(call->arguments);
    rpc->managing.open++;
    api_handle(call->services, "POST", "/api/manager", body, on_answer, rpc);
    if (rpc->managing.open == 0 && rpc->managing.error != 0)
        call_fail(call, rpc->managing.problem);
    else
        call_succeed(call);
}

void managing_poll(struct call *call)
{
    const struct gui_rpc *rpc = call->rpc;
    xml_open(call->out, "acct_mgr_rpc_reply");
    if (rpc->managing.open == 0 && rpc->managing.error != 0)
        xml_put_short(call->out, "message", rpc->managing.problem);
    xml_put_integer(call->out, "error_num", rpc->managing.open > 0 ? RPC_IN_PROGRESS : rpc->managing.error);
    xml_close(call->out, "acct_mgr_rpc_reply");
    call_end(call);
}

void managing_get_info(struct call *call)
{
    const json_t *manager = json_object_get(call->status, "manager");
    xml_open(call->out, "acct_mgr_info");
    xml_put(call->out, "acct_mgr_url", values_get_text(manager, "url", ""));
    xml_put_short(call->out, "acct_mgr_name", values_get_text(manager, "name", ""));
    xml_put_flag(call->out, "have_credentials", json_is_object(manager));
    xml_close(call->out, "acct_mgr_info");
    call_end(call);
}
