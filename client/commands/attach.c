/* The command `attach`. */
#include <stdio.h>

#include "client/base/values.h"
#include "client/commands/call.h"
#include "client/commands/output.h"
#include "client/commands/secret.h"
#include "client/sources/boinc/attach.h"
#include "common/error.h"
#include "common/log.h"

static const struct flag flags[] = {
    {"key", "KEY", "The account key; - reads it from standard input"},
    {"email", "ADDRESS", "Look the key up; the password is asked for, or read from standard input"},
    {"builtin", "APP", "Run this application with our own search; may be repeated"},
    {"offline", NULL, "Do not ask the project whether the key is right"},
    {NULL},
};

static json_t *read_credentials(const struct invocation *invocation, GError **error)
{
    const char *key = command_flag(invocation, "key"), *email = command_flag(invocation, "email");
    if (!key == !email) {
        error_set(error, ERROR_USAGE, "attach needs --key KEY or --email ADDRESS; see --help");
        return NULL;
    }
    if (key) {
        g_autofree char *text = g_str_equal(key, "-") ? secret_read("--key", "key", error) : g_strdup(key);
        return text ? json_pack("{so}", "key", values_text(g_strstrip(text))) : NULL;
    }
    g_autofree char *password = secret_read("--email", "password", error);
    g_autofree char *hash = password ? attach_password_hash(email, password) : NULL;
    return hash ? json_pack("{so ss}", "email", values_text(email), "password_hash", hash) : NULL;
}

static bool attach(const struct invocation *invocation, GError **error)
{
    json_t *body = read_credentials(invocation, error);
    if (!body)
        return false;
    const GPtrArray *apps = command_flag_values(invocation, "builtin");
    json_t *builtin = json_array();
    for (unsigned i = 0; apps && i < apps->len; i++)
        json_array_append_new(builtin, values_text(apps->pdata[i]));
    json_object_set_new(body, "url", values_text(invocation->operands[0]));
    json_object_set_new(body, "builtin", builtin);
    json_object_set_new(body, "check_key", json_boolean(!command_flag(invocation, "offline")));
    json_auto_t *reply = call_api(invocation, "POST", "/api/attach", body, error);
    if (!reply)
        return false;
    output_line("%s %s", json_is_true(json_object_get(reply, "known")) ? "Attached again to" : "Attached to",
                values_get_text(reply, "url", ""));
    if (!json_is_true(json_object_get(reply, "key_confirmed")))
        output_line("The project has not confirmed the key; if it is wrong, 'pulsard status' will say so.");
    if (apps)
        output_line(
            "With --builtin, this host is an anonymous platform for the whole project, which will send "
            "none of its own applications.");
    fflush(stdout);
    if (!call_finds_daemon(invocation))
        log_info("no work is fetched until a daemon runs; start one with 'pulsard run'");
    return true;
}

const struct command attach_command = {"attach", "URL",        "Take work from a BOINC project", flags, 1,
                                       1,        .run = attach};
