#include "client/users/privacy.h"

#include <string.h>

#include "client/base/values.h"
#include "client/core/project.h"
#include "client/settings/lists.h"
#include "client/settings/value.h"

#define HIDDEN "(hidden)"
/* Shorter values, such as 1 or "true", stand all over a text. They are hidden only after their names. */
#define SHORTEST_SECRET 5

bool privacy_shows_candidates(uid_t user, const json_t *record)
{
    bool submitted = g_str_equal(values_get_text(record, "project_url", PROJECT_LOCAL), PROJECT_LOCAL);
    return !submitted || peer_is_privileged(user) ||
           (json_object_get(record, PEER_OWNER) && peer_may_handle(user, record));
}

/* Marks the bytes of each place where `words` stand in the text, but for the first `spared`. */
static void mark(const char *text, bool *marks, const char *words, size_t spared)
{
    size_t length = strlen(words);
    for (const char *at = text; length > spared && (at = strstr(at, words)); at += length)
        memset(marks + (at - text) + spared, true, length - spared);
}

/* Secrets may overlap, so all are marked before any is replaced. */
static char *hide_marked(const char *text, const bool *marks)
{
    GString *shown = g_string_new(NULL);
    for (size_t i = 0; text[i]; i++) {
        if (!marks[i])
            g_string_append_c(shown, text[i]);
        else if (!marks[i + 1])
            g_string_append(shown, HIDDEN);
    }
    return g_string_free(shown, FALSE);
}

char *privacy_hide_environment(const struct settings *settings, const char *text)
{
    g_autofree bool *marks = g_new0(bool, strlen(text) + 1);
    const GPtrArray *values = settings_values(settings);
    for (unsigned i = 0; i < values->len; i++) {
        const struct setting_value *value = values->pdata[i];
        if (!g_str_equal(value->setting->name, "app_environment"))
            continue;
        g_auto(GStrv) words = lists_parse_environment(value->text, NULL);
        for (char **word = words; *word; word++) {
            size_t name_length = strcspn(*word, "=") + 1;
            if (strlen(*word + name_length) < SHORTEST_SECRET)
                mark(text, marks, *word, name_length);
            else
                mark(text, marks, *word + name_length, 0);
        }
    }
    return hide_marked(text, marks);
}

char *privacy_hide_paths(const struct settings *settings, const char *text)
{
    static const char *const grants[] = {"app_read_paths", "app_write_paths", NULL};
    g_autofree bool *marks = g_new0(bool, strlen(text) + 1);
    const GPtrArray *values = settings_values(settings);
    for (unsigned i = 0; i < values->len; i++) {
        const struct setting_value *value = values->pdata[i];
        if (!g_strv_contains(grants, value->setting->name))
            continue;
        g_auto(GStrv) paths = g_strsplit(value->text, ":", -1);
        for (char **path = paths; *path; path++)
            if (strlen(*path) >= SHORTEST_SECRET)
                mark(text, marks, *path, 0);
    }
    return hide_marked(text, marks);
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
