/* Finds and loads back ends, which then stay loaded. */
#pragma once

#include "backends/backend.h"

/* In order of preference, for a card. */
#define MODULE_COUNT 3
extern const char *const module_names[MODULE_COUNT];

/* As people write it: "CUDA" for "cuda". */
const char *module_title(const char *name);

/* From backends/ beside the program, else from ../lib/pulsard. Failures are ERROR_DEVICE. */
const struct backend *module_load(const char *name, GError **error);
const struct backend *module_load_file(const char *path, GError **error);

/* Creates the folder for compiled programs, `given` or $XDG_CACHE_HOME/pulsard, and points the CUDA driver's
 * own cache into it unless the user has chosen a place. Call it before a driver loads. Returns NULL if there
 * is no such folder to be had. The caller frees it. */
char *module_prepare_cache(const char *given);
