/* The command `dashboard`. Any local process can fetch the page, projects' applications among them, so the
 * page never holds the token. It travels in the link's fragment, which a browser sends to nobody. */
#include "client/base/state_dir.h"
#include "client/base/values.h"
#include "client/commands/call.h"
#include "client/commands/output.h"
#include "common/error.h"
#include "common/log.h"

static bool print_link(const struct invocation *invocation, GError **error)
{
    json_auto_t *reply = call_api(invocation, "GET", "/api/dashboard", NULL, error);
    if (!reply)
        return false;
    const char *address = values_get_text(reply, "address", NULL);
    if (!address)
        return error_set(error, ERROR_USAGE,
                         "the daemon serves no dashboard: the setting 'http' is off, or its port was taken");
    g_autoptr(GString) host = g_string_new(address);
    if (g_str_has_prefix(address, "0.0.0.0:") || g_str_has_prefix(address, "[::]:"))
        g_string_printf(host, "%s%s", *address == '[' ? "[::1]" : "127.0.0.1", strrchr(address, ':'));
    g_autoptr(GError) denial = NULL;
    g_autofree char *token = state_dir_read_token(invocation->state_dir, &denial);
    if (!token)
        log_warning("%s; with this link you can look, but change nothing", denial->message);
    output_line("http://%s/%s%s", host->str, token ? "#token=" : "", token ? token : "");
    return true;
}

const struct command dashboard_command = {
    "dashboard", NULL, "Print the link that unlocks the dashboard's controls", .run = print_link};
