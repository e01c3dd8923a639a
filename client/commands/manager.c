#include "client/commands/manager.h"

#include <stdio.h>

#include "client/base/values.h"
#include "client/commands/call.h"
#include "client/commands/output.h"
#include "client/commands/secret.h"
#include "client/sources/boinc/attach.h"
#include "common/error.h"
#include "common/log.h"

static const struct flag flags[] = {
    {"name", "NAME", "Your login at the manager; the password is asked for, or read from standard input"},
    {NULL},
};

void manager_print(const json_t *status)
{
    const json_t *manager = json_object_get(status, "manager");
    if (!json_is_object(manager))
        return;
    const char *user = values_get_text(manager, "user_name", "");
    const char *name = values_get_text(manager, "name", ""), *url = values_get_text(manager, "url", "");
    g_autofree char *title = g_str_equal(name, url) ? g_strdup(url) : g_strdup_printf("%s (%s)", name, url);
    g_autofree char *next = output_time(values_get_real(manager, "next_sync"));
    output_line("Account manager: %s%s%s; next sync %s", title, *user ? ", as " : "", user, next);
    if (values_get_text(manager, "problem", NULL))
        output_line("  the latest sync failed: %s", values_get_text(manager, "problem", ""));
    g_auto(GStrv) messages = values_to_strv(json_object_get(manager, "messages"));
    for (char **message = messages; *message; message++)
        output_line("  it says: %s", *message);
}

static json_t *make_request(const struct invocation *invocation, GError **error)
{
    const char *word = invocation->operands[0], *name = command_flag(invocation, "name");
    bool is_action = g_str_equal(word, "sync") || g_str_equal(word, "leave");
    if (is_action == (name != NULL)) {
        error_set(error, ERROR_USAGE, "manager needs URL --name NAME, or sync, or leave; see --help");
        return NULL;
    }
    if (is_action)
        return json_pack("{ss}", "action", word);
    g_autofree char *password = secret_read("--name", "password", error);
    if (!password)
        return NULL;
    g_autofree char *hash = attach_password_hash(name, password);
    return json_pack("{ss so so ss}", "action", "join", "url", values_text(word), "name", values_text(name),
                     "password_hash", hash);
}

static bool run_manager(const struct invocation *invocation, GError **error)
{
    json_t *body = make_request(invocation, error);
    json_auto_t *reply = body ? call_api(invocation, "POST", "/api/manager", body, error) : NULL;
    if (!reply)
        return false;
    if (!json_is_object(json_object_get(reply, "manager"))) {
        output_line("Left the account manager. Its projects stay attached, and are now yours to detach.");
        return true;
    }
    manager_print(reply);
    g_auto(GStrv) projects = values_to_strv(json_object_get(reply, "projects"));
    for (char **url = projects; *url; url++)
        output_line("  manages %s", *url);
    if (!*projects)
        output_line("  It has chosen no project for this host yet; see its web site.");
    fflush(stdout);
    if (!call_finds_daemon(invocation))
        log_info("no work is fetched until a daemon runs; start one with 'pulsard run'");
    return true;
}

const struct command manager_command = {
    "manager", "URL|sync|leave",  "Let an account manager choose the projects", flags, 1,
    1,         .run = run_manager};
