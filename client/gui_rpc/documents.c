/* The XML files that tools read and write: the preferences and their override, a project's app_config.xml,
 * and the list of projects. */
#include <errno.h>
#include <unistd.h>

#include "client/api/control.h"
#include "client/base/pool.h"
#include "client/boinc/app_config.h"
#include "client/boinc/app_files.h"
#include "client/boinc/preferences.h"
#include "client/gui_rpc/call.h"
#include "client/settings/settings.h"
#include "client/sources/boinc/boinc.h"
#include "client/sources/boinc/web_preferences.h"
#include "common/error.h"
#include "common/file.h"

/* While it is under way it belongs to the pool. */
struct errand {
    struct call *call;
    char *path;
    const char *root; /* of a file that is read */
    GString *text;    /* what was read, or is to be written; empty for no file */
    GError *error;
    void (*then)(const struct errand *errand);
};

/* People and applications write these files, so their text need not be well-formed. */
static void write_afresh(GString *out, const struct xml *parent) // NOLINT(misc-no-recursion): XML_MAX_DEPTH
{
    xml_open(out, xml_name(parent));
    XML_EACH (child, parent, NULL) {
        if (xml_child(child, NULL))
            write_afresh(out, child);
        else if (*xml_text(child))
            xml_put(out, xml_name(child), xml_text(child));
        else
            xml_put_flag(out, xml_name(child), true);
    }
    xml_close(out, xml_name(parent));
}

static void read_off_loop(void *data)
{
    struct errand *errand = data;
    g_autoptr(XmlDocument) root =
        app_files_read_xml(errand->path, errand->root, APP_FILES_MAX_BYTES, &errand->error);
    if (root)
        write_afresh(errand->text, root);
}

static void write_off_loop(void *data)
{
    static GMutex lock; /* two tools would share a file's temporary name */
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    struct errand *errand = data;
    if (errand->text->len)
        file_write(errand->path, errand->text->str, errand->text->len, 0644, &errand->error);
    else if (unlink(errand->path) == 0 || errno == ENOENT)
        file_sync_name(errand->path, &errand->error);
    else
        error_system(&errand->error, "cannot delete %s", errand->path);
}

static void on_back(void *data)
{
    g_autofree struct errand *errand = data;
    if (errand->error)
        call_fail(errand->call, errand->error->message);
    else
        errand->then(errand);
    g_free(errand->path);
    g_string_free(errand->text, TRUE);
    g_clear_error(&errand->error);
}

static void send_errand(struct errand errand, const char *dir, const char *name)
{
    errand.path = g_build_filename(dir, name, NULL);
    errand.text = errand.text ? errand.text : g_string_new(NULL);
    pool_run(errand.call->services->pool, errand.root ? read_off_loop : write_off_loop, on_back,
             g_memdup2(&errand, sizeof errand));
}

/* Takes the reference. */
static void give_preferences(struct call *call, json_t *set, const char *complaint)
{
    if (!set) {
        call_fail(call, complaint);
        return;
    }
    preferences_write(call->out, set);
    json_decref(set);
    call_end(call);
}

void documents_get_preferences(struct call *call)
{
    give_preferences(call, web_preferences_sent(call->services), "no project has sent preferences");
}

void documents_get_override(struct call *call)
{
    give_preferences(call, web_preferences_override(call->services), "no prefs override file");
}

static void reload(const struct errand *errand)
{
    call_post(errand->call, "/api/reload", json_object());
}

static bool read_override(const struct call *call, GString *text, GError **error)
{
    if (!*xml_text(call->arguments))
        return true;
    if (!settings_bool(call->services->settings, "follow_preferences", NULL))
        return error_set(error, ERROR_VALUE,
                         "preferences are not followed, since follow_preferences is false");
    g_autoptr(XmlDocument) root = xml_parse_content(xml_child(call->arguments, PREFERENCES_ELEMENT));
    if (!root)
        return error_set(error, ERROR_FORMAT, "the override is not a <" PREFERENCES_ELEMENT ">");
    json_auto_t *set = preferences_read_override(root, error);
    if (set)
        preferences_write(text, set);
    return set != NULL;
}

void documents_set_override(struct call *call)
{
    g_autoptr(GString) text = g_string_new(NULL);
    g_autoptr(GError) error = NULL;
    if (read_override(call, text, &error))
        send_errand((struct errand){call, .text = g_steal_pointer(&text), .then = reload},
                    call->services->state_dir, PREFERENCES_OVERRIDE_FILE);
    else
        call_fail(call, error->message);
}

/* Fails the call if there is none. */
static const char *named_folder(struct call *call)
{
    const struct project *project =
        control_find_project(call->services->queue, xml_string(call->arguments, "url", ""));
    const char *dir = project ? boinc_project_dir(project) : NULL;
    if (!dir)
        call_fail(call, "no such project");
    return dir;
}

static void give_app_config(const struct errand *errand)
{
    g_string_append(errand->call->out, errand->text->str);
    if (errand->text->len)
        call_end(errand->call);
    else
        call_fail(errand->call, APP_FILES_APP_CONFIG " not found");
}

void documents_get_app_config(struct call *call)
{
    const char *dir = named_folder(call);
    if (dir)
        send_errand((struct errand){call, .root = "app_config", .then = give_app_config}, dir,
                    APP_FILES_APP_CONFIG);
}

static void succeed(const struct errand *errand)
{
    call_succeed(errand->call);
}

/* The project notices the new file by itself. */
void documents_set_app_config(struct call *call)
{
    const char *dir = named_folder(call);
    if (!dir)
        return;
    const struct xml *config = xml_child(call->arguments, "app_config");
    g_autoptr(GError) error = NULL;
    if (!config || !xml_check_pairs(config, &error) || !app_config_check(config, &error)) {
        call_fail(call, config ? error->message : "there is no <app_config>");
        return;
    }
    GString *text = g_string_new(NULL);
    write_afresh(text, config);
    send_errand((struct errand){call, .text = text, .then = succeed}, dir, APP_FILES_APP_CONFIG);
}

static void give_project_list(const struct errand *errand)
{
    g_string_append(errand->call->out, errand->text->len ? errand->text->str : "<projects>\n</projects>\n");
    call_end(errand->call);
}

void documents_get_project_list(struct call *call)
{
    send_errand((struct errand){call, .root = "projects", .then = give_project_list},
                call->services->state_dir, APP_FILES_PROJECT_LIST);
}
