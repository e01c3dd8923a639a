/* The configuration file's syntax. */
#pragma once

#include "client/settings/value.h"

#define SETTINGS_FILE_VERSION 1
#define SETTINGS_FILE_LIMIT (1 << 20)
#define SETTINGS_VALUE_LIMIT 4096
#define SETTINGS_SECTION_LIMIT 1024

/* The file's values, in the order of its lines. Any thread may call it, but only one at a time. */
GPtrArray *settings_file_read(const char *path, GError **error);
