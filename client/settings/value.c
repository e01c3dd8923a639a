#include "client/settings/value.h"

#include <math.h>
#include <string.h>

#include "common/error.h"

#define TEXT_LIMIT 4096
#define NAME_LIMIT 64

/* The fewest edits that make one text of the other. A name that holds all that was typed is nearly right. */
static size_t distance(const char *typed, const char *name)
{
    size_t length = MIN(strlen(name), NAME_LIMIT), row[NAME_LIMIT + 1];
    for (size_t k = 0; k <= length; k++)
        row[k] = k;
    for (size_t i = 0; typed[i] && i < NAME_LIMIT; i++) {
        size_t diagonal = row[0]++;
        for (size_t k = 1; k <= length; k++) {
            size_t replaced = diagonal + (g_ascii_tolower(typed[i]) != name[k - 1]);
            diagonal = row[k];
            row[k] = MIN(replaced, MIN(row[k], row[k - 1]) + 1);
        }
    }
    return strlen(typed) > 3 && strstr(name, typed) ? MIN(row[length], 2) : row[length];
}

const struct setting *setting_find(const char *name, GError **error)
{
    for (const struct setting *setting = settings_table; setting->name; setting++)
        if (g_str_equal(setting->name, name))
            return setting;
    const struct setting *nearest = settings_table;
    for (const struct setting *setting = settings_table; setting->name; setting++)
        if (distance(name, setting->name) < distance(name, nearest->name))
            nearest = setting;
    error_set(error, ERROR_VALUE, "there is no setting '%.64s'; the nearest is '%s'", name, nearest->name);
    return NULL;
}

static bool is_among(const char *text, const char *choices)
{
    g_auto(GStrv) words = g_strsplit(choices, "|", -1);
    return g_strv_contains((const char *const *)words, text);
}

static bool check_number(const struct setting *setting, const char *text, GError **error)
{
    char *end;
    bool whole = setting->type == SETTING_INT;
    double number = g_ascii_strtod(text, &end);
    if (end != text && !*end && number >= setting->least && number <= setting->most &&
        (!whole || number == floor(number)))
        return true;
    const char *word = setting->choices;
    return (word && is_among(text, word)) ||
           error_set(error, ERROR_VALUE, "'%s' is not a %snumber from %g to %g%s%s", text,
                     whole ? "whole " : "", setting->least, setting->most, word ? ", or " : "",
                     word ? word : "");
}

static bool is_true(const char *text)
{
    return is_among(text, "true|yes|on|1");
}

static bool check(const struct setting *setting, const char *text, GError **error)
{
    if (strlen(text) > TEXT_LIMIT)
        return error_set(error, ERROR_VALUE, "the value is longer than %d bytes", TEXT_LIMIT);
    if (!*text && setting->type != SETTING_TEXT)
        return error_set(error, ERROR_VALUE, "the value is missing; the default is %s", setting->fallback);
    switch (setting->type) {
    case SETTING_INT:
    case SETTING_REAL:
        return check_number(setting, text, error);
    case SETTING_BOOL:
        return is_true(text) || is_among(text, "false|no|off|0") ||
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
    g_autofree char *normal = setting->type == SETTING_TEXT ? g_strdup(text) : g_ascii_strdown(text, -1);
    if (!check(setting, normal, error)) {
        g_prefix_error(error, "%s: %s: ", origin, setting->name);
        return NULL;
    }
    const char *truth = is_true(normal) ? "true" : "false";
    struct setting_value value = {.setting = setting,
                                  .text = g_strdup(setting->type == SETTING_BOOL ? truth : normal),
                                  .origin = g_strdup(origin)};
    return g_rc_box_dup(sizeof value, &value);
}

static void clear_value(void *data)
{
    struct setting_value *value = data;
    g_free(value->gpu);
    g_free(value->project);
    g_free(value->app);
    g_free(value->text);
    g_free(value->origin);
}

void setting_value_unref(void *value)
{
    g_rc_box_release_full(value, clear_value);
}

bool setting_value_narrow(struct setting_value *value, unsigned kind, const char *title, GError **error)
{
    const char *noun = kind == SETTING_GPU ? "gpu" : (kind == SETTING_PROJECT ? "project" : "app");
    if (!(value->setting->scopes & kind))
        return error_set(error, ERROR_VALUE, "%s: %s cannot be set for one %s", value->origin,
                         value->setting->name, noun);
    if (!*title || strlen(title) > TEXT_LIMIT)
        return error_set(error, ERROR_VALUE, "%s: the name of the %s is empty or too long", value->origin,
                         noun);
    *(kind == SETTING_GPU ? &value->gpu : (kind == SETTING_PROJECT ? &value->project : &value->app)) =
        g_strdup(title);
    return true;
}

unsigned setting_value_scope(const struct setting_value *value)
{
    return (value->gpu ? SETTING_GPU : 0) | (value->project ? SETTING_PROJECT : 0) |
           (value->app ? SETTING_APP : 0);
}

/* People vary the case of ids, and leave out a URL's last slash. */
bool setting_names(const char *title, const char *name)
{
    size_t length = strlen(title) - g_str_has_suffix(title, "/");
    return name && g_ascii_strncasecmp(title, name, length) == 0 &&
           (!name[length] || g_str_equal(name + length, "/"));
}

char **setting_split(const char *list)
{
    g_auto(GStrv) pieces = g_strsplit_set(list, ", \t", -1);
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    for (char **piece = pieces; *piece; piece++)
        if (**piece)
            g_strv_builder_add(words, *piece);
    return g_strv_builder_end(words);
}
