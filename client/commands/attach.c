#include <stdio.h>

#include "client/commands/call.h"
#include "client/commands/output.h"
#include "client/core/values.h"
#include "common/error.h"

#define KEY_LIMIT 1024

static const struct flag flags[] = {
    {"key", "KEY", "The account key; - reads it from standard input"},
    {"builtin", "APP", "Run this application with our own search; may be repeated"},
    {NULL},
};

static char *read_key(const char *given, GError **error)
{
    if (!g_str_equal(given, "-"))
        return g_strdup(given);
    char line[KEY_LIMIT + 2];
    if (fgets(line, sizeof line, stdin) && strlen(line) <= KEY_LIMIT && *g_strstrip(line))
        return g_strdup(g_str_has_prefix(line, "\xef\xbb\xbf") ? line + 3 : line);
    error_set(error, ERROR_VALUE, "--key: standard input does not start with a key of at most %d bytes",
              KEY_LIMIT);
    return NULL;
}

static bool attach(const struct invocation *invocation, GError **error)
{
    if (!command_flag(invocation, "key"))
        return error_set(error, ERROR_USAGE, "attach needs --key KEY; see --help");
    g_autofree char *key = read_key(command_flag(invocation, "key"), error);
    if (!key)
        return false;
    const GPtrArray *apps = command_flag_values(invocation, "builtin");
    json_t *builtin = json_array();
    for (unsigned i = 0; apps && i < apps->len; i++)
        json_array_append_new(builtin, values_text(apps->pdata[i]));
    json_t *body = json_pack("{so so so}", "url", values_text(invocation->operands[0]), "key",
                             values_text(key), "builtin", builtin);
    json_auto_t *reply = call_api(invocation, "POST", "/api/attach", body, error);
    if (!reply)
        return false;
    output_line("%s %s", json_is_true(json_object_get(reply, "known")) ? "Attached again to" : "Attached to",
                values_get_text(reply, "url", ""));
    if (apps)
        output_line(
            "With --builtin, this host is an anonymous platform for the whole project, which will send "
            "none of its own applications.");
    return true;
}

const struct command attach_command = {"attach", "URL",        "Take work from a BOINC project", flags, 1,
                                       1,        .run = attach};
