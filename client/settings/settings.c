#include "client/settings/settings.h"

#include "client/base/values.h"
#include "client/settings/file.h"

struct settings {
    GPtrArray *values; /* of struct setting_value, which copies share */
    char *path;
};

struct settings *settings_create(void)
{
    struct settings *settings = g_new0(struct settings, 1);
    settings->values = g_ptr_array_new_with_free_func(setting_value_unref);
    return settings;
}

void settings_destroy(struct settings *settings)
{
    g_ptr_array_unref(settings->values);
    g_free(settings->path);
    g_free(settings);
}

struct settings *settings_copy(const struct settings *settings)
{
    struct settings *copy = settings_create();
    for (unsigned i = 0; i < settings->values->len; i++)
        g_ptr_array_add(copy->values, g_rc_box_acquire(settings->values->pdata[i]));
    copy->path = g_strdup(settings->path);
    return copy;
}

void settings_swap(struct settings *a, struct settings *b)
{
    struct settings held = *a;
    *a = *b;
    *b = held;
}

void settings_put_layer(struct settings *settings, enum setting_layer layer, GPtrArray *values)
{
    for (unsigned i = settings->values->len; i-- > 0;)
        if (((struct setting_value *)settings->values->pdata[i])->layer == layer)
            g_ptr_array_remove_index(settings->values, i);
    g_ptr_array_extend_and_steal(settings->values, values);
}

bool settings_read(struct settings *settings, const char *path, GError **error)
{
    GPtrArray *values = settings_file_read(path, error);
    if (!values)
        return false;
    settings_put_layer(settings, LAYER_FILE, values);
    values_replace(&settings->path, path);
    return true;
}

const char *settings_path(const struct settings *settings)
{
    return settings->path;
}

bool settings_override(struct settings *settings, const char *name, const char *value, const char *origin,
                       GError **error)
{
    const struct setting *setting = setting_find(name, error);
    struct setting_value *checked = setting ? setting_value_create(setting, value, origin, error) : NULL;
    if (!checked)
        return false;
    checked->layer = LAYER_FLAG;
    g_ptr_array_add(settings->values, checked);
    return true;
}

static bool is_same(const char *title, const char *name, const char *other_name)
{
    return title ? setting_names(title, name) || setting_names(title, other_name) : !name;
}

bool settings_remove(struct settings *settings, const struct setting *setting,
                     const struct setting_scope *scope)
{
    for (unsigned i = 0; i < settings->values->len; i++) {
        const struct setting_value *value = settings->values->pdata[i];
        if (value->setting == setting && (value->layer == LAYER_KEPT || value->layer == LAYER_SET) &&
            is_same(value->gpu, scope->gpu, scope->gpu_pci) &&
            is_same(value->project, scope->project, NULL) && is_same(value->app, scope->app, NULL)) {
            g_ptr_array_remove_index(settings->values, i);
            return true;
        }
    }
    return false;
}

void settings_put(struct settings *settings, struct setting_value *value)
{
    settings_remove(settings, value->setting,
                    &(struct setting_scope){.gpu = value->gpu, .project = value->project, .app = value->app});
    g_ptr_array_add(settings->values, value);
}

const GPtrArray *settings_values(const struct settings *settings)
{
    return settings->values;
}

static bool applies(const struct setting_value *value, const struct setting_scope *scope)
{
    return (!value->gpu || is_same(value->gpu, scope->gpu, scope->gpu_pci)) &&
           (!value->project || setting_names(value->project, scope->project)) &&
           (!value->app || setting_names(value->app, scope->app));
}

static bool wins(const struct setting_value *a, const struct setting_value *b)
{
    unsigned scope_a = setting_value_scope(a), scope_b = setting_value_scope(b);
    return !b->setting || (scope_a != scope_b ? scope_a > scope_b : a->layer >= b->layer);
}

static const struct setting_value *best_value(const struct settings *settings, const char *name,
                                              const struct setting_scope *scope)
{
    static const struct setting_scope everyone;
    static const struct setting_value none;
    const struct setting_value *best = &none, *best_since_flags = &none;
    bool flagged = false;
    for (unsigned i = 0; i < settings->values->len; i++) {
        const struct setting_value *value = settings->values->pdata[i];
        if (!g_str_equal(value->setting->name, name) || !applies(value, scope ? scope : &everyone))
            continue;
        flagged |= value->layer == LAYER_FLAG;
        if (wins(value, best))
            best = value;
        if (value->layer >= LAYER_FLAG && wins(value, best_since_flags))
            best_since_flags = value;
    }
    return flagged ? best_since_flags : (best->setting ? best : NULL);
}

const struct setting_value *settings_value(const struct settings *settings, const char *name,
                                           const struct setting_scope *scope)
{
    const struct setting_value *value = best_value(settings, name, scope);
    const struct setting_value *follow =
        value && value->layer == LAYER_PREFERENCES ? best_value(settings, "follow_preferences", NULL) : NULL;
    return follow && g_str_equal(follow->text, "false") ? NULL : value;
}

const char *settings_text(const struct settings *settings, const char *name,
                          const struct setting_scope *scope)
{
    const struct setting_value *value = settings_value(settings, name, scope);
    const struct setting *setting = value ? value->setting : setting_find(name, NULL);
    g_assert(setting);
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
    const struct setting_value *value = settings_value(settings, name, scope);
    return value ? value->origin : SETTINGS_DEFAULT_ORIGIN;
}
