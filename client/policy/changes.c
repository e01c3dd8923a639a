#include "client/policy/changes.h"

#include "client/base/values.h"
#include "client/core/choices.h"
#include "client/devices/devices.h"
#include "client/scheduler/dispatch.h"
#include "client/settings/rules.h"
#include "common/error.h"
#include "common/log.h"

#define ORIGIN "set"

/* They choose ports, devices and processes, which a running daemon keeps. */
static const char *const read_at_start[] = {
    "http", "gui_rpc", "backend", "allow_cpu", "min_cuda_capability", "fft", "watch", "watch_boinc", NULL};

/* They say what projects' code may reach, and who sees the account keys: more than the token allows. */
static const char *const for_the_file[] = {
    "containment", "app_read_paths", "app_write_paths", "app_environment", "proxy", "ca_file", NULL};

static struct setting_scope scope_of(const struct setting_value *value)
{
    return (struct setting_scope){.gpu = value->gpu, .project = value->project, .app = value->app};
}

static struct setting_value *make_value(const struct setting *setting, const char *text,
                                        struct setting_scope scope, enum setting_layer layer, GError **error)
{
    struct setting_value *value = setting ? setting_value_create(setting, text, ORIGIN, error) : NULL;
    if (!value)
        return NULL;
    value->layer = layer;
    if ((!scope.gpu || setting_value_narrow(value, SETTING_GPU, scope.gpu, error)) &&
        (!scope.project || setting_value_narrow(value, SETTING_PROJECT, scope.project, error)) &&
        (!scope.app || setting_value_narrow(value, SETTING_APP, scope.app, error)))
        return value;
    setting_value_unref(value);
    return NULL;
}

static json_t *value_to_json(const struct setting_value *value)
{
    return json_pack("{ss so so so so so}", "name", value->setting->name, "value", values_text(value->text),
                     "origin", values_text(value->origin), "gpu", values_text(value->gpu), "project",
                     values_text(value->project), "app", values_text(value->app));
}

bool changes_load(struct services *services, GError **error)
{
    json_auto_t *kept = choices_load(services->store, "settings", error);
    for (size_t i = 0; i < json_array_size(kept); i++) {
        const json_t *entry = json_array_get(kept, i);
        struct setting_scope scope = {.gpu = values_get_text(entry, "gpu", NULL),
                                      .project = values_get_text(entry, "project", NULL),
                                      .app = values_get_text(entry, "app", NULL)};
        g_autoptr(GError) fault = NULL;
        struct setting_value *value =
            make_value(setting_find(values_get_text(entry, "name", ""), &fault),
                       values_get_text(entry, "value", ""), scope, LAYER_KEPT, &fault);
        if (value)
            settings_put(services->settings, value);
        else
            log_warning("ignoring an earlier 'pulsard set': %s", fault->message);
    }
    return kept != NULL;
}

static void save(const struct services *services)
{
    json_auto_t *kept = json_array();
    const GPtrArray *values = settings_values(services->settings);
    for (unsigned i = 0; i < values->len; i++) {
        const struct setting_value *value = values->pdata[i];
        if (value->layer == LAYER_KEPT || value->layer == LAYER_SET)
            json_array_append_new(kept, value_to_json(value));
    }
    choices_save(services->store, "settings", kept);
}

static GArray *cards_of(const struct services *services, bool only_sound)
{
    GArray *cards = g_array_new(FALSE, FALSE, sizeof(struct setting_scope));
    const GPtrArray *devices = devices_all(services->devices);
    for (unsigned i = 0; i < devices->len; i++) {
        struct setting_scope card = device_scope(devices->pdata[i]);
        if (!only_sound || !device_defect(devices->pdata[i]))
            g_array_append_val(cards, card);
    }
    return cards;
}

bool changes_check_cards(const struct services *services, GError **error)
{
    g_autoptr(GArray) cards = cards_of(services, false);
    return rules_check_cards(services->settings, NULL, cards, error);
}

bool changes_check_rules(const struct services *services, GError **error)
{
    g_autoptr(GArray) cards = cards_of(services, true);
    return rules_check(services->settings, cards, error);
}

static bool check(const struct services *services, const struct settings *proposed, GError **error)
{
    g_autoptr(GArray) known = cards_of(services, false), sound = cards_of(services, true);
    return (!devices_known(services->devices) ||
            rules_check_cards(proposed, services->settings, known, error)) &&
           rules_check(proposed, sound, error);
}

static void adopt(struct services *services, struct settings *proposed)
{
    settings_swap(services->settings, proposed);
    devices_reconsider(services->devices);
}

static void note_narrower(const struct settings *settings, const struct setting_value *set, json_t *notes)
{
    const GPtrArray *values = settings_values(settings);
    for (unsigned i = 0; i < values->len; i++) {
        const struct setting_value *value = values->pdata[i];
        struct setting_scope both = {set->gpu ? set->gpu : value->gpu, NULL,
                                     set->project ? set->project : value->project,
                                     set->app ? set->app : value->app};
        if (value == set || value->setting != set->setting ||
            settings_value(settings, set->setting->name, &both) != value)
            continue;
        g_autofree char *note = g_strdup_printf(
            "for %s, the value from %s still holds",
            value->app ? value->app : (value->project ? value->project : value->gpu), value->origin);
        json_array_append_new(notes, values_text(note));
    }
}

static bool unset(struct services *services, const struct setting *setting, struct setting_scope scope,
                  GError **error)
{
    g_autoptr(Settings) proposed = settings_copy(services->settings);
    if (!settings_remove(proposed, setting, &scope))
        return error_set(error, ERROR_VALUE, "no such value of %s was set; see 'pulsard config'",
                         setting->name);
    /* Rules that an edited file has broken must be open to mending a step at a time. */
    if (changes_check_rules(services, NULL) && !check(services, proposed, error))
        return false;
    adopt(services, proposed);
    save(services);
    log_info("%s is no longer set by the user", setting->name);
    return true;
}

bool changes_set(struct services *services, const char *name, const char *text, struct setting_scope scope,
                 json_t *notes, GError **error)
{
    const struct setting *setting = setting_find(name, error);
    if (!setting)
        return false;
    if (g_strv_contains(read_at_start, name))
        return error_set(error, ERROR_VALUE, "%s is read only at the start; put it in the configuration file",
                         name);
    if (g_strv_contains(for_the_file, name))
        return error_set(error, ERROR_VALUE, "%s can be set only in the configuration file", name);
    if (!text)
        return unset(services, setting, scope, error);
    struct setting_value *value = make_value(setting, text, scope, LAYER_SET, error);
    if (!value)
        return false;
    g_autoptr(Settings) proposed = settings_copy(services->settings);
    settings_put(proposed, value);
    if (settings_values(proposed)->len > 2 * SETTINGS_VALUE_LIMIT)
        return error_set(error, ERROR_VALUE, "more values than the limit of %d", 2 * SETTINGS_VALUE_LIMIT);
    if (!check(services, proposed, error))
        return false;
    note_narrower(proposed, value, notes);
    adopt(services, proposed);
    save(services);
    if (g_str_equal(name, "tasks_per_gpu") && g_str_equal(value->text, "auto"))
        dispatch_retune(services, scope.gpu ? devices_find(services->devices, scope.gpu) : NULL);
    log_info("%s was set by the user", name);
    return true;
}

bool changes_take_file(struct services *services, GPtrArray *values, json_t *notes, GError **error)
{
    g_autoptr(Settings) proposed = settings_copy(services->settings);
    settings_put_layer(proposed, LAYER_FILE, values);
    if (!check(services, proposed, error))
        return false;
    const GPtrArray *all = settings_values(proposed);
    for (unsigned i = 0; i < all->len; i++) {
        const struct setting_value *value = all->pdata[i];
        const char *name = value->setting->name;
        struct setting_scope scope = scope_of(value);
        const struct setting_value *holding = settings_value(proposed, name, &scope);
        g_autofree char *note = NULL;
        if (value->layer == LAYER_FILE && holding->layer != LAYER_FILE &&
            !g_str_equal(holding->text, value->text))
            note = g_strdup_printf("%s: %s is overridden by %s", value->origin, name, holding->origin);
        else if (value == holding && g_strv_contains(read_at_start, name) &&
                 !g_str_equal(value->text, settings_text(services->settings, name, &scope)))
            note = g_strdup_printf("%s: %s takes full effect only at the next start", value->origin, name);
        if (note)
            json_array_append_new(notes, values_text(note));
    }
    adopt(services, proposed);
    return true;
}

/* The words have passed the setting's check, so each has a name. */
static char *hide_values(const char *environment)
{
    g_auto(GStrv) words = NULL;
    g_shell_parse_argv(environment, NULL, &words, NULL);
    GString *text = g_string_new(NULL);
    for (char **word = words; word && *word; word++)
        g_string_append_printf(text, "%s%.*s=(hidden)", text->len ? " " : "", (int)strcspn(*word, "="),
                               *word);
    return g_string_free(text, FALSE);
}

/* Passwords are hidden even from the daemon's own user, as whom projects' applications run. */
static void show(json_t *shown, struct setting_value value)
{
    g_autofree char *masked = NULL;
    if (g_str_equal(value.setting->name, "proxy") && strchr(value.text, '@'))
        value.text = masked = g_strconcat("(hidden)", strrchr(value.text, '@'), NULL);
    else if (g_str_equal(value.setting->name, "app_environment"))
        value.text = masked = hide_values(value.text);
    json_t *entry = value_to_json(&value);
    json_object_update_new(
        entry, json_pack("{ss ss}", "default", value.setting->fallback, "help", value.setting->help));
    json_array_append_new(shown, entry);
}

json_t *changes_describe(const struct settings *settings)
{
    json_t *shown = json_array();
    const GPtrArray *values = settings_values(settings);
    for (const struct setting *setting = settings_table; setting->name; setting++) {
        show(shown, (struct setting_value){.setting = setting,
                                           .text = (char *)settings_text(settings, setting->name, NULL),
                                           .origin = (char *)settings_origin(settings, setting->name, NULL)});
        for (unsigned i = 0; i < values->len; i++) {
            const struct setting_value *value = values->pdata[i];
            struct setting_scope scope = scope_of(value);
            if (value->setting == setting && setting_value_scope(value) &&
                settings_value(settings, setting->name, &scope) == value)
                show(shown, *value);
        }
    }
    return json_pack("{so so}", "file", values_text(settings_path(settings)), "settings", shown);
}
