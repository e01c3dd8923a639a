#include "client/devices/health.h"

#include <math.h>
#include <string.h>

#include "client/base/timer.h"
#include "client/boinc/plan_class.h"
#include "client/core/services.h"
#include "client/devices/devices.h"
#include "common/log.h"

#define STRIKE_LIMIT 3
#define DOUBLING_LIMIT 6

/* An application version's failed starts since its last success. */
struct strikes {
    struct health *health;
    int count;
    struct timer *bar;
};

struct health {
    struct services *services;
    struct device *device;
    GHashTable *passed;  /* a back end's name -> the driver with which it last did */
    GHashTable *broken;  /* the names of those that have failed since, with that driver */
    GHashTable *strikes; /* by version */
    struct timer *retry;
    int retries; /* since the best back end last served */
    bool doubted;
    bool accused; /* an application has failed since the last test that left nothing broken */
};

static double wait_after(const struct health *health, int failures)
{
    struct setting_scope scope = device_scope(health->device);
    return ldexp(settings_real(health->services->settings, "recovery_seconds", &scope),
                 MIN(failures, DOUBLING_LIMIT));
}

static bool has_failed_backend(const struct device *device)
{
    for (unsigned i = 0; i < device->backends->len; i++)
        if (((const struct device_backend *)device->backends->pdata[i])->failed)
            return true;
    return false;
}

static void retry_later(struct health *health)
{
    if (!timer_is_set(health->retry))
        timer_set(health->retry, wait_after(health, health->retries));
}

static void try_again(void *data)
{
    struct health *health = data;
    struct device *device = health->device;
    health->retries++;
    for (unsigned i = 0; i < device->backends->len; i++) {
        const struct device_backend *backend = device->backends->pdata[i];
        devices_forgive(health->services->devices, device, backend->name);
    }
}

void health_note_return(struct health *health)
{
    health->retries = 0;
    if (has_failed_backend(health->device))
        timer_set(health->retry, 0);
}

static bool has_passed(const struct health *health, const struct device_backend *backend)
{
    return backend && g_strcmp0(g_hash_table_lookup(health->passed, backend->name), backend->driver) == 0;
}

static const char *last_refusal(const struct device *device)
{
    const char *refusal = "";
    for (unsigned i = 0; i < device->backends->len; i++) {
        const struct device_backend *backend = device->backends->pdata[i];
        refusal = backend->failed ? backend->refusal : refusal;
    }
    return refusal;
}

static void set_aside(struct health *health, const char *reason)
{
    struct device *device = health->device;
    if (!device->fault)
        log_warning("%s (%s) is set aside until it passes a self-test", device->name, device->id);
    g_free(device->fault);
    device->fault = g_strdup_printf("it is set aside until it passes a self-test: %s", reason);
}

/* Follows each failure, of a back end or of an application. */
static void weigh_failures(struct health *health)
{
    const struct device *device = health->device;
    bool at_fault = health->accused && g_hash_table_size(health->broken) > 0;
    if (at_fault)
        g_hash_table_remove_all(health->strikes); /* they were not the applications' doing */
    if (!device_backend(device)) {
        health->doubted = false;
        if (at_fault)
            set_aside(health, last_refusal(device));
    }
    devices_reconsider(health->services->devices);
}

void health_note_pass(struct health *health, const char *backend)
{
    struct device *device = health->device;
    if (device->fault)
        log_info("%s (%s) has passed its self-test, and is used again", device->name, device->id);
    g_clear_pointer(&device->fault, g_free);
    device->given_up = false;
    /* Those further down the list are not tested while this one works, so it speaks for them. */
    for (unsigned i = 0; i < device->backends->len; i++) {
        const struct device_backend *other = device->backends->pdata[i];
        if (g_str_equal(other->name, backend))
            g_hash_table_insert(health->passed, g_strdup(backend), g_strdup(other->driver));
        if (!other->failed)
            g_hash_table_remove(health->broken, other->name);
    }
    health->accused &= g_hash_table_size(health->broken) > 0;
    health_drop_doubt(health);
}

void health_note_result(struct health *health)
{
    if (!g_hash_table_size(health->broken) && !health->device->given_up)
        health->retries = 0;
}

void health_note_failure(struct health *health, const char *backend, const char *reason)
{
    bool broke = has_passed(health, device_find_backend(health->device, backend));
    if (broke)
        g_hash_table_add(health->broken, g_strdup(backend));
    else
        g_hash_table_remove(health->broken, backend);
    devices_refuse(health->services->devices, health->device, backend, reason);
    health->device->given_up |= !device_backend(health->device);
    if (broke || health->device->given_up)
        retry_later(health);
    weigh_failures(health);
}

void health_doubt(struct health *health)
{
    /* Where our search has never run, its failure would say nothing about the card. */
    const struct device *device = health->device;
    for (unsigned i = 0; i < device->backends->len && !device->fault; i++)
        if (has_passed(health, device->backends->pdata[i]))
            health->doubted = health->accused = true;
    weigh_failures(health);
}

void health_drop_doubt(struct health *health)
{
    health->doubted = false;
    devices_reconsider(health->services->devices);
}

bool health_is_doubted(const struct health *health)
{
    return health->doubted && !device_defect(health->device) && device_backend(health->device);
}

static void lift_bar(void *data)
{
    devices_reconsider(((struct strikes *)data)->health->services->devices);
}

static void free_strikes(void *data)
{
    struct strikes *strikes = data;
    timer_destroy(strikes->bar);
    g_free(strikes);
}

void health_note_application(struct health *health, const char *version, bool succeeded)
{
    if (succeeded) {
        g_hash_table_remove(health->strikes, version);
        health_note_result(health);
        return;
    }
    struct strikes *strikes = g_hash_table_lookup(health->strikes, version);
    if (!strikes) {
        strikes = g_new(struct strikes, 1);
        *strikes = (struct strikes){health, 0, timer_new(health->services->base, lift_bar, strikes)};
        g_hash_table_insert(health->strikes, g_strdup(version), strikes);
    }
    if (timer_is_set(strikes->bar) || ++strikes->count < STRIKE_LIMIT)
        return;
    double seconds = wait_after(health, strikes->count - STRIKE_LIMIT);
    log_warning("%s: %s has failed there %d times in a row", health->device->name, version, strikes->count);
    timer_set(strikes->bar, seconds);
    devices_reconsider(health->services->devices);
}

static bool needs_broken_api(const struct health *health, const char *plan_class)
{
    const char *api = plan_class_api(plan_class);
    return api ? g_hash_table_contains(health->broken, api) : g_hash_table_size(health->broken) > 0;
}

bool health_keeps_failing(const struct health *health, const char *version)
{
    const struct strikes *strikes = g_hash_table_lookup(health->strikes, version);
    return strikes && timer_is_set(strikes->bar);
}

const char *health_bar(const struct health *health, const char *plan_class)
{
    if (health->accused && needs_broken_api(health, plan_class))
        return "the driver that the ready tasks' applications need has yet to pass a self-test again";
    return NULL;
}

struct health *health_create(struct services *services, struct device *device)
{
    struct health *health = g_new(struct health, 1);
    *health = (struct health){.services = services,
                              .device = device,
                              .passed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
                              .broken = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                              .strikes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_strikes),
                              .retry = timer_new(services->base, try_again, health)};
    return health;
}

void health_destroy(struct health *health)
{
    g_hash_table_unref(health->passed);
    g_hash_table_unref(health->broken);
    g_hash_table_unref(health->strikes);
    timer_destroy(health->retry);
    g_free(health);
}
