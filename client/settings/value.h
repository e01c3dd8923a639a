/* One value of a setting, checked and in its normal form. */
#pragma once

#include "client/settings/settings.h"

/* Where values come from. Of two for the same card, project and application, the later layer wins. */
enum setting_layer {
    LAYER_PREFERENCES = -1, /* BOINC's; they count only while follow_preferences is true */
    LAYER_FILE,
    LAYER_KEPT, /* by `pulsard set`, before this start */
    LAYER_FLAG,
    LAYER_SET,
};

struct setting_value {
    const struct setting *setting;
    char *gpu, *project, *app; /* whom it is for; NULL is everyone */
    char *text;
    char *origin;
    enum setting_layer layer;
};

/* NULL if there is no such setting; the message then names the nearest one. */
const struct setting *setting_find(const char *name, GError **error);

/* A value for everyone, with one reference. The message of a refusal starts with the origin. */
struct setting_value *setting_value_create(const struct setting *setting, const char *text,
                                           const char *origin, GError **error);
void setting_value_unref(void *value);

/* Narrows a new value to one card, project or application, if its setting allows that. */
bool setting_value_narrow(struct setting_value *value, unsigned kind, const char *title, GError **error);

/* The kinds that it is narrowed to, as bits; a greater number is narrower. */
unsigned setting_value_scope(const struct setting_value *value);

/* Whether a title or a word of a list means this id, address, URL or name. `name` may be NULL. */
bool setting_names(const char *title, const char *name);

/* The words of a list, which commas or blanks divide. The caller frees them. */
char **setting_split(const char *list);

/* The values that are given, in no order of precedence, and the one that holds, or NULL for the default. They
 * last until the settings next change. */
const GPtrArray *settings_values(const struct settings *settings);
const struct setting_value *settings_value(const struct settings *settings, const char *name,
                                           const struct setting_scope *scope);

/* Takes the value, in place of any from `pulsard set` for the same; and removes that one, if there is one. */
void settings_put(struct settings *settings, struct setting_value *value);
bool settings_remove(struct settings *settings, const struct setting *setting,
                     const struct setting_scope *scope);

/* Takes an array of a layer's values, such as settings_file_read()'s, in place of all of that layer. */
void settings_put_layer(struct settings *settings, enum setting_layer layer, GPtrArray *values);
