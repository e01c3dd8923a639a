#include "client/settings/settings.h"

#include <math.h>
#include <string.h>

#include "client/settings/file.h"
#include "common/error.h"

struct settings {
    GPtrArray *from_file;  /* of struct setting_value */
    GHashTable *overrides; /* struct setting -> struct setting_value */
};

const struct setting *setting_find(const char *name)
{
    for (const struct setting *setting = settings_table; setting->name; setting++)
        if (g_str_equal(setting->name, name))
            return setting;
    return NULL;
}

static bool is_among(const char *text, const char *choices)
{
    g_auto(GStrv) words = g_strsplit(choices, "|", -1);
    return g_strv_contains((const char *const *)words, text);
}

static bool is_truth_among(const char *text, const char *spellings)
{
    g_autofree char *lower = g_ascii_strdown(text, -1);
    return is_among(lower, spellings);
}

static bool is_true(const char *text)
{
    return is_truth_among(text, "true|yes|on|1");
}

static bool check_number(const struct setting *setting, const char *text, GError **error)
{
    char *end;
    bool whole = setting->type == SETTING_INT;
    double number = g_ascii_strtod(text, &end);
    if (end != text && !*end && number >= setting->least && number <= setting->most &&
        (!whole || number == floor(number)))
        return true;
    return error_set(error, ERROR_VALUE, "'%s' is not a %snumber from %g to %g", text, whole ? "whole " : "",
                     setting->least, setting->most);
}

static bool check(const struct setting *setting, const char *text, GError **error)
{
    switch (setting->type) {
    case SETTING_INT:
    case SETTING_REAL:
        return check_number(setting, text, error);
    case SETTING_BOOL:
        return is_true(text) || is_truth_among(text, "false|no|off|0") ||
               error_set(error, ERROR_VALUE, "'%s' is neither true nor false", text);
    case SETTING_CHOICE:
        return is_among(text, setting->choices) ||
               error_set(error, ERROR_VALUE, "'%s' is not one of %s", text, setting->choices);
    default:
        return !setting->check || setting->check(text, error);
    }
}

struct setting_value *setting_value_create(const struct setting *setting, const char *text,
                                           const char *origin, GError **error)
{
    if (!check(setting, text, error)) {
        g_prefix_error(error, "%s: %s: ", origin, setting->name);
        return NULL;
    }
    if (setting->type == SETTING_BOOL)
        text = is_true(text) ? "true" : "false";
    struct setting_value value = {.setting = setting, .text = g_strdup(text), .origin = g_strdup(origin)};
    return g_memdup2(&value, sizeof value);
}

void setting_value_destroy(void *value)
{
    struct setting_value *self = value;
    g_free(self->title);
    g_free(self->text);
    g_free(self->origin);
    g_free(self);
}

struct settings *settings_create(void)
{
    struct settings *settings = g_new(struct settings, 1);
    settings->from_file = g_ptr_array_new();
    settings->overrides = g_hash_table_new_full(NULL, NULL, NULL, setting_value_destroy);
    return settings;
}

void settings_destroy(struct settings *settings)
{
    g_ptr_array_unref(settings->from_file);
    g_hash_table_unref(settings->overrides);
    g_free(settings);
}

bool settings_read(struct settings *settings, const char *path, GError **error)
{
    GPtrArray *values = settings_file_read(path, error);
    if (!values)
        return false;
    g_ptr_array_unref(settings->from_file);
    settings->from_file = values;
    return true;
}

bool settings_override(struct settings *settings, const char *name, const char *value, const char *origin,
                       GError **error)
{
    const struct setting *setting = setting_find(name);
    if (!setting)
        return error_set(error, ERROR_VALUE, "%s: there is no setting '%s'", origin, name);
    struct setting_value *checked = setting_value_create(setting, value, origin, error);
    if (checked)
        g_hash_table_replace(settings->overrides, (void *)setting, checked);
    return checked != NULL;
}

/* People vary the case of ids, and leave out a URL's last slash. */
static bool names(const char *title, const char *name)
{
    size_t length = strlen(title);
    return name && g_ascii_strncasecmp(title, name, length) == 0 &&
           (!name[length] || g_str_equal(name + length, "/"));
}

static bool applies(const struct setting_value *value, const struct setting_scope *scope)
{
    switch (value->scope) {
    case SETTING_GPU:
        return scope && (names(value->title, scope->gpu) || names(value->title, scope->gpu_pci));
    case SETTING_PROJECT:
        return scope && names(value->title, scope->project);
    case SETTING_APP:
        return scope && names(value->title, scope->app);
    default:
        return true;
    }
}

/* NULL where the default holds. */
static const struct setting_value *look_up(const struct settings *settings, const struct setting *setting,
                                           const struct setting_scope *scope)
{
    g_assert(setting);
    const struct setting_value *best = g_hash_table_lookup(settings->overrides, setting);
    if (best)
        return best;
    for (unsigned i = 0; i < settings->from_file->len; i++) {
        const struct setting_value *value = settings->from_file->pdata[i];
        if (value->setting == setting && applies(value, scope) && (!best || value->scope >= best->scope))
            best = value;
    }
    return best;
}

const char *settings_text(const struct settings *settings, const char *name,
                          const struct setting_scope *scope)
{
    const struct setting *setting = setting_find(name);
    const struct setting_value *value = look_up(settings, setting, scope);
    return value ? value->text : setting->fallback;
}

double settings_real(const struct settings *settings, const char *name, const struct setting_scope *scope)
{
    return g_ascii_strtod(settings_text(settings, name, scope), NULL);
}

int settings_int(const struct settings *settings, const char *name, const struct setting_scope *scope)
{
    return (int)settings_real(settings, name, scope);
}

bool settings_bool(const struct settings *settings, const char *name, const struct setting_scope *scope)
{
    return g_str_equal(settings_text(settings, name, scope), "true");
}

const char *settings_origin(const struct settings *settings, const char *name,
                            const struct setting_scope *scope)
{
    const struct setting_value *value = look_up(settings, setting_find(name), scope);
    return value ? value->origin : SETTINGS_DEFAULT_ORIGIN;
}
