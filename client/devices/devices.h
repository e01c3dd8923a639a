/* The machine's devices, found by a child process at the start and again now and then. */
#pragma once

#include "client/devices/device.h"

struct devices;
struct services;

/* The list is empty until devices_probe() has been called and its child has answered. */
struct devices *devices_create(struct services *services);
void devices_destroy(struct devices *devices);

/* Looks now, and from then on at the interval of the settings. */
void devices_probe(struct devices *devices);

/* Whether the first probe has ended. */
bool devices_known(const struct devices *devices);

/* Of struct device. The array only grows. */
const GPtrArray *devices_all(const struct devices *devices);
struct device *devices_find(const struct devices *devices, const char *id);

/* Each as device_to_json() has it, in the same order. A card also has its `number`, counted from 0. */
json_t *devices_to_json(const struct devices *devices);

/* Whether a user's word is the number, id or PCI address of one that is so described. */
bool devices_is_named(const json_t *device, const char *name);

/* How many devices could run a task just now. */
unsigned devices_usable(const struct devices *devices);

/* An array of {backend, reason}, for each API that could not be asked. Borrowed. */
json_t *devices_problems(const struct devices *devices);

/* Keeps tasks off a device, and stops those on it, until the same holder ("paused", "hot", ...) gives NULL.
 */
void devices_hold(struct devices *devices, struct device *device, const char *holder, const char *reason);

/* Gives up one of a device's back ends, so that the next is used; and lets it be tried again. */
void devices_refuse(struct devices *devices, struct device *device, const char *backend, const char *reason);
void devices_forgive(struct devices *devices, struct device *device, const char *backend);

/* Tells the observers that the settings or the run modes have changed. */
void devices_reconsider(struct devices *devices);

/* Called after each probe, hold or refusal, and after those changes. */
typedef void devices_observer(void *data);
void devices_observe(struct devices *devices, devices_observer *observer, void *data);
void devices_unobserve(struct devices *devices, devices_observer *observer, void *data);
