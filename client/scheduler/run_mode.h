/* The user's orders to pause, drain or resume all cards or one. They are kept over restarts. */
#pragma once

#include <jansson.h>

#include "client/core/services.h"
#include "client/devices/device.h"

#define ORDER_LONGEST_S (366 * 86400.0)

enum order_mode {
    ORDER_AUTO,   /* run, unless a setting such as pause_on_battery says otherwise */
    ORDER_ALWAYS, /* run in spite of those settings */
    ORDER_DRAIN,  /* let the running tasks end, and start no more */
    ORDER_PAUSE,
};

struct orders *orders_load(struct services *services, GError **error);
void orders_destroy(struct orders *orders);

/* `gpu` is a device's id, or NULL for all; `seconds` is 0 for no end. An order for all replaces the cards'
 * own, except that a pause or a drain leaves their pauses. */
void orders_give(struct services *services, const char *gpu, enum order_mode mode, double seconds);

/* The mode of a device, or with NULL that of all. `seconds_left`, unless NULL, gets 0 for no end. */
enum order_mode orders_mode(const struct services *services, const struct device *device,
                            double *seconds_left);
const char *orders_mode_name(enum order_mode mode);

/* An array of {gpu, mode, until, text}. */
json_t *orders_to_json(const struct services *services);
