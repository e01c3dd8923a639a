/* One physical card, or the processor. Anyone on the loop may read the fields. A device lives as long as the
 * daemon, even if the card goes away. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

#include "client/settings/settings.h"

struct device_backend {
    char *name;
    char *driver;
    int api_version;
    char *refusal; /* why it cannot be used, or NULL */
    bool failed;   /* the refusal came from a worker, not from the probe */
};

struct device {
    char *id; /* UUID, PCI address or "cpu" */
    char *name, *vendor;
    char *uuid, *pci, *capability; /* NULL if unknown */
    bool is_cpu;
    double memory_bytes;
    int units, clock_mhz;
    GPtrArray *backends; /* of struct device_backend, best first */
    json_t *listing;     /* its entry in the latest probe, whole */
    bool present;        /* the latest probe found it */
    bool proven;         /* a worker has it open, which outweighs whatever a probe says */
    char *exclusion;     /* why the settings rule it out, or NULL */
    char *fault;         /* why it is set aside until it passes a self-test, or NULL */
    bool given_up;       /* every back end has failed, and none has passed a self-test since */
    struct health *health;
    bool hosts_applications; /* a project's application has run on it */
    json_t *holds;           /* holder -> reason; no task runs here while there is one. See devices_hold() */
    json_t *sensors;    /* name -> latest reading; whoever reads a sensor sets it, and `devices` shows it */
    char *idle_reason;  /* the scheduler's, or NULL while it has tasks */
    char *spare_reason; /* likewise, why a part of it is free, or NULL */
};

struct device *device_create(const char *id);
void device_destroy(struct device *device);

/* Takes over an entry of `pulsard-search --list-devices`. A worker's refusal stays until the driver changes.
 */
void device_update(struct device *device, json_t *listing);

/* The best back end that is not refused, or NULL. */
const struct device_backend *device_backend(const struct device *device);

/* NULL if it has none of that name. */
struct device_backend *device_find_backend(const struct device *device, const char *name);

/* Whose settings apply to it. */
struct setting_scope device_scope(const struct device *device);

/* Why it cannot run tasks at all, holds aside, or NULL. Without a back end it can still run applications. */
const char *device_defect(const struct device *device);

/* Why no task may run here just now, or NULL. The text lasts until the device next changes. */
const char *device_obstacle(const struct device *device);

/* As device_obstacle, for its worker, which also runs the self-test that ends a fault. */
const char *device_worker_obstacle(const struct device *device);

/* As device_obstacle, but for people: a card without a back end is unusable until an application uses it. */
const char *device_shown_obstacle(const struct device *device);

json_t *device_to_json(const struct device *device);
