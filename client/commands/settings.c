/* The commands `config`, `set` and `reload`. */
#include "client/base/values.h"
#include "client/commands/call.h"
#include "client/commands/output.h"
#include "common/error.h"
#include "common/log.h"

static const struct flag config_flags[] = {
    {"json", NULL, "Print JSON"},
    {NULL},
};

static const struct flag set_flags[] = {
    {"gpu", "CARD", "Only for the card with this number, id or PCI address"},
    {"project", "URL", "Only for this project; submitted files belong to 'local'"},
    {"app", "NAME", "Only for this application"},
    {"unset", NULL, "Take back a value that was set, and give no VALUE"},
    {NULL},
};

static const char *const scopes[] = {"gpu", "project", "app"};

static void add_audience(json_t *row)
{
    g_autoptr(GString) audience = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(scopes); i++)
        if (values_get_text(row, scopes[i], NULL))
            g_string_append_printf(audience, "%s%s %s", audience->len ? ", " : "", scopes[i],
                                   values_get_text(row, scopes[i], ""));
    json_object_set_new(row, "for", values_text(audience->len ? audience->str : "all"));
    if (!*values_get_text(row, "value", ""))
        json_object_set_new(row, "value", json_string("\"\""));
}

static bool show_config(const struct invocation *invocation, GError **error)
{
    static const struct column columns[] = {
        {"SETTING", "name"}, {"VALUE", "value"}, {"FOR", "for"}, {"FROM", "origin"}, {NULL}};
    json_auto_t *reply = call_api(invocation, "GET", "/api/config", NULL, error);
    if (!reply)
        return false;
    if (command_flag(invocation, "json")) {
        output_json(reply);
        return true;
    }
    const json_t *rows = json_object_get(reply, "settings");
    for (size_t i = 0; i < json_array_size(rows); i++)
        add_audience(json_array_get(rows, i));
    output_table(columns, rows);
    if (values_get_text(reply, "trouble", NULL))
        log_warning("%s", values_get_text(reply, "trouble", ""));
    return true;
}

static bool change(const struct invocation *invocation, const char *path, json_t *body, GError **error)
{
    json_auto_t *reply = call_api(invocation, "POST", path, body, error);
    const json_t *notes = json_object_get(reply, "notes");
    for (size_t i = 0; i < json_array_size(notes); i++)
        log_warning("%s", json_string_value(json_array_get(notes, i)));
    return reply != NULL;
}

static bool set(const struct invocation *invocation, GError **error)
{
    const char *value = invocation->operands[1];
    if (!value == !command_flag(invocation, "unset"))
        return error_set(error, ERROR_USAGE, "set needs either a VALUE or --unset; see --help");
    json_t *body =
        json_pack("{so so}", "key", values_text(invocation->operands[0]), "value", values_text(value));
    for (size_t i = 0; i < G_N_ELEMENTS(scopes); i++)
        json_object_set_new(body, scopes[i], values_text(command_flag(invocation, scopes[i])));
    return change(invocation, "/api/set", body, error);
}

static bool reload(const struct invocation *invocation, GError **error)
{
    return change(invocation, "/api/reload", NULL, error);
}

const struct command config_command = {"config", NULL, "Show each setting's value, and where it came from",
                                       config_flags, .run = show_config};
const struct command set_command = {"set", "KEY VALUE", "Change a setting at once, and keep it", set_flags, 1,
                                    2,     .run = set};
const struct command reload_command = {"reload", NULL, "Have the daemon read its configuration file again",
                                       .run = reload};
