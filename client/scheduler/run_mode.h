/* Run modes: the user's choice to pause, drain or resume all cards or one. They are kept over restarts, and
 * the API and the store call them `orders`. */
#pragma once

#include <jansson.h>

#include "client/core/services.h"
#include "client/devices/device.h"

#define RUN_MODE_LONGEST_S (366 * 86400.0)

enum run_mode {
    RUN_MODE_AUTO,   /* run, unless a setting such as pause_on_battery says otherwise */
    RUN_MODE_ALWAYS, /* run in spite of those settings */
    RUN_MODE_DRAIN,  /* let the running tasks end, and start no more */
    RUN_MODE_PAUSE,
};

struct run_modes *run_mode_load(struct services *services, GError **error);
void run_mode_destroy(struct run_modes *run_modes);

/* `gpu` is a device's id, or NULL for all; `seconds` is 0 for no end. A mode for all replaces the cards'
 * own, except that a pause or a drain leaves their pauses. */
void run_mode_set(struct services *services, const char *gpu, enum run_mode mode, double seconds);

/* The mode of a device, or with NULL that of all. `seconds_left`, unless NULL, gets 0 for no end. */
enum run_mode run_mode_of(const struct services *services, const struct device *device, double *seconds_left);
const char *run_mode_name(enum run_mode mode);

/* An array of {gpu, mode, until, text}. */
json_t *run_mode_to_json(const struct services *services);
