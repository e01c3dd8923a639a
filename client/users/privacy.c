#include "client/users/privacy.h"

#include "client/base/values.h"
#include "client/core/project.h"

#define HIDDEN "(hidden)"

bool privacy_shows_candidates(uid_t user, const json_t *record)
{
    bool submitted = g_str_equal(values_get_text(record, "project_url", PROJECT_LOCAL), PROJECT_LOCAL);
    return !submitted || peer_is_privileged(user) ||
           (json_object_get(record, PEER_OWNER) && peer_may_handle(user, record));
}

static void hide(json_t *object, const char *key, const char *stand_in)
{
    if (*values_get_text(object, key, ""))
        json_object_set_new(object, key, json_string(stand_in));
}

static void filter_records(const json_t *records, uid_t user)
{
    for (size_t i = 0; i < json_array_size(records); i++) {
        json_t *record = json_array_get(records, i);
        if (json_object_get(record, "best") && !privacy_shows_candidates(user, record))
            json_object_set_new(record, "best", json_null());
        if (peer_may_handle(user, record))
            continue;
        hide(record, "error", HIDDEN); /* it may quote a file */
        hide(record, "output", HIDDEN);
        json_object_del(record, "dir");
        json_object_del(record, "args");
    }
}

static void filter_settings(const json_t *settings)
{
    static const char *const private[] = {"app_read_paths", "app_write_paths", "proxy", "ca_file", NULL};
    for (size_t i = 0; i < json_array_size(settings); i++)
        if (g_strv_contains(private, values_get_text(json_array_get(settings, i), "name", "")))
            hide(json_array_get(settings, i), "value", HIDDEN);
}

void privacy_filter(json_t *reply, uid_t user)
{
    if (peer_is_privileged(user))
        return;
    filter_records(json_object_get(reply, "tasks"), user);
    filter_records(json_object_get(reply, "records"), user);
    const json_t *settings = json_object_get(reply, "settings");
    filter_settings(settings);
    /* A refusal quotes the file. */
    hide(json_object_get(reply, "preferences"), "trouble", "the override has a fault; the log tells which");
    hide(reply, settings ? "trouble" : "settings_trouble", "the settings have a fault; the log tells which");
}
