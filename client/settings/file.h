/* The configuration file's syntax. */
#pragma once

#include "client/settings/settings.h"

#define SETTINGS_FILE_VERSION 1
#define SETTINGS_FILE_LIMIT (1 << 20)

/* One value, checked and in its normal form. */
struct setting_value {
    const struct setting *setting;
    unsigned scope; /* SETTING_GLOBAL, or the kind of its section */
    char *title;    /* its section's, or NULL */
    char *text;
    char *origin;
};

/* NULL if there is no such setting. */
const struct setting *setting_find(const char *name);

/* A global value. The message of a refusal starts with the origin. */
struct setting_value *setting_value_create(const struct setting *setting, const char *text,
                                           const char *origin, GError **error);
void setting_value_destroy(void *value);

/* The file's values, in the order of its lines. */
GPtrArray *settings_file_read(const char *path, GError **error);
