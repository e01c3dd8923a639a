/* What the cards' sensors say. A child process reads them, since a driver can hang: each second while a card
 * has work, and a few times a minute otherwise. The latest readings of a card are in its device->sensors. Any
 * may be absent, and one that makes no sense is dropped:
 *
 *   temperature_c, power_w, power_limit_w, energy_j (a counter), utilization (0 to 1)
 *   clock_mhz, clock_max_mhz, memory_clock_mhz, memory_clock_max_mhz
 *   pcie_generation, pcie_generation_max, pcie_width, pcie_width_max
 *   memory_total_bytes, memory_used_bytes, memory_free_bytes
 *   throttle   an array of "power", "thermal", "hardware", "power brake" and "clock setting"
 *   mig, mps   booleans
 *   others     the processes on it that are neither ours nor metered: an array of {pid, name, memory_bytes,
 *              share}, where share is its recent part of the card's time; all but pid may be null
 *
 * A card is {id, name, vendor, uuid, pci, driver, source, sensors}, where source is "nvml" or the name of the
 * kernel's driver, and id is its device's if it has one. In the daemon it also has mean_power_w, since the
 * reading before, and foreign, the others' part of the time for which it was busy. */
#pragma once

#include <glib.h>
#include <jansson.h>

#include "client/core/services.h"

/* The module; it sets services->sensors. */
void *sensors_start(struct services *services, GError **error);
void sensors_stop(void *module);

/* An array of cards, whether or not a back end can use them. Borrowed until the next reading. */
json_t *sensors_cards(const struct sensors *sensors);

/* Called after each reading, and after one has failed. */
typedef void sensors_observer(void *data);
void sensors_observe(struct sensors *sensors, sensors_observer *observer, void *data);
void sensors_unobserve(struct sensors *sensors, sensors_observer *observer, void *data);

/* Asks for a reading soon, unless the latest is less than a second old. */
void sensors_refresh(struct sensors *sensors);

/* While more calls have said true than false, the cards are read each second. */
void sensors_demand(struct sensors *sensors, bool on);

/* One reading with no daemon: {cards, problems}, where problems is an array of {source, reason}, such as a
 * library that is missing or did not answer within `timeout_s`. Never NULL; the caller owns it. */
json_t *sensors_read_once(double timeout_s);
