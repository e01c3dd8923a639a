#include "client/commands/import/habits.h"

#include "client/base/values.h"
#include "client/boinc/app_files.h"
#include "client/boinc/bounds.h"
#include "client/boinc/preferences.h"
#include "client/boinc/url.h"
#include "client/commands/call.h"
#include "client/commands/output.h"
#include "client/settings/settings.h"
#include "common/file.h"
#include "common/log.h"

#define WEB_FILE "global_prefs.xml"
#define PROGRAMS "pause_for_programs"

struct habits {
    json_t *web;                                 /* the body for /api/preferences, or NULL */
    GString *override, *project_list, *programs; /* each may be empty */
};

void habits_free(struct habits *habits)
{
    json_decref(habits->web);
    g_string_free(habits->override, TRUE);
    g_string_free(habits->project_list, TRUE);
    g_string_free(habits->programs, TRUE);
    g_free(habits);
}

/* A file that the stock client wrote for itself is not worth failing for. */
static struct xml *read_if_sound(const char *dir, const char *name, const char *root, size_t limit)
{
    g_autofree char *path = g_build_filename(dir, name, NULL);
    g_autoptr(GError) error = NULL;
    struct xml *document = app_files_read_xml(path, root, limit, &error);
    if (error)
        log_warning("%s; it is left out", error->message);
    return document;
}

static void append_whole(GString *out, const struct xml *root)
{
    g_autofree char *content = xml_raw(root);
    if (root)
        g_string_append_printf(out, "<%s>%s</%s>\n", xml_name(root), content, xml_name(root));
}

static json_t *read_web(const char *dir, const struct xml *state)
{
    g_autoptr(XmlDocument) web = read_if_sound(dir, WEB_FILE, PREFERENCES_ELEMENT, BOINC_MAX_TEXT_BYTES);
    g_autofree char *source = url_canonical(xml_string(web, "source_project", ""), NULL);
    if (web && !source)
        log_warning(WEB_FILE " does not name the project that it is from, and is left out");
    if (!source)
        return NULL;
    g_autoptr(GString) text = g_string_new(NULL);
    append_whole(text, web);
    return json_pack("{so so}", "xml", values_text(text->str), "venue",
                     values_text(xml_string(state, "host_venue", "")));
}

static GString *read_programs(const struct xml *options)
{
    GString *programs = g_string_new(NULL);
    XML_EACH (option, options, NULL) {
        const char *name = xml_name(option);
        if ((g_str_equal(name, "exclusive_gpu_app") || g_str_equal(name, "exclusive_app")) &&
            *xml_text(option))
            g_string_append_printf(programs, "%s%s", programs->len ? ", " : "", xml_text(option));
    }
    return programs;
}

struct habits *habits_read(const char *stock_dir, const struct xml *state, const struct xml *options,
                           GError **error)
{
    g_autoptr(Habits) habits = g_new(struct habits, 1);
    *habits = (struct habits){read_web(stock_dir, state), g_string_new(NULL), g_string_new(NULL),
                              read_programs(options)};
    json_auto_t *override = preferences_load_override(stock_dir, error);
    if (*error)
        return NULL;
    if (json_object_size(override))
        preferences_write(habits->override, override);
    g_autoptr(XmlDocument) list =
        read_if_sound(stock_dir, APP_FILES_PROJECT_LIST, "projects", APP_FILES_MAX_BYTES);
    append_whole(habits->project_list, list);
    return g_steal_pointer(&habits);
}

static bool take_file(const struct invocation *invocation, const char *name, const GString *text,
                      GError **error)
{
    if (!text->len)
        return true;
    g_autofree char *path = g_build_filename(invocation->state_dir, name, NULL);
    bool present = !file_check_absent(path, NULL);
    if (!present && !file_create(path, text->str, text->len, 0644, error))
        return false;
    output_line("%s %s", present ? "Kept our own" : "Copied", name);
    return true;
}

static bool take_web(const struct invocation *invocation, json_t *body, GError **error)
{
    json_auto_t *reply = call_api(invocation, "POST", "/api/preferences", json_incref(body), error);
    if (reply)
        output_line(json_is_true(json_object_get(reply, "taken"))
                        ? "Took the preferences in " WEB_FILE
                        : "Kept our own preferences, which are no older");
    return reply != NULL;
}

static bool take_programs(const struct invocation *invocation, const char *programs, GError **error)
{
    json_auto_t *config = call_api(invocation, "GET", "/api/config", NULL, error);
    if (!config)
        return false;
    const json_t *own = values_find(json_object_get(config, "settings"), "name", PROGRAMS);
    if (!g_str_equal(values_get_text(own, "origin", ""), SETTINGS_DEFAULT_ORIGIN)) {
        output_line("Kept our own " PROGRAMS);
        return true;
    }
    json_auto_t *reply = call_api(invocation, "POST", "/api/set",
                                  json_pack("{ss ss}", "key", PROGRAMS, "value", programs), error);
    if (reply)
        output_line(PROGRAMS ": %s", programs);
    return reply != NULL;
}

bool habits_take(const struct habits *habits, const struct invocation *invocation, bool running,
                 GError **error)
{
    if ((habits->programs->len && !take_programs(invocation, habits->programs->str, error)) ||
        (habits->web && !take_web(invocation, habits->web, error)) ||
        !take_file(invocation, APP_FILES_PROJECT_LIST, habits->project_list, error) ||
        !take_file(invocation, PREFERENCES_OVERRIDE_FILE, habits->override, error))
        return false;
    if (!running || !habits->override->len)
        return true;
    json_auto_t *reply = call_api(invocation, "POST", "/api/reload", NULL, error);
    return reply != NULL;
}
