#include "client/devices/devices.h"

#include <glob.h>

#include "client/base/observers.h"
#include "client/base/timer.h"
#include "client/base/values.h"
#include "client/core/services.h"
#include "client/devices/health.h"
#include "client/devices/probe.h"
#include "client/settings/value.h"
#include "common/log.h"

/* A probe starts every driver, which takes about a second of processor time and wakes sleeping cards. So
 * while a card is in use, only every so many looks is a probe, unless the device nodes have changed. */
#define LOOKS_PER_PROBE 15

struct devices {
    struct services *services;
    GPtrArray *all;
    json_t *problems;
    GArray *observers;
    struct probe *probe;
    struct timer *look;
    unsigned looks;
    unsigned nodes; /* a hash of the device nodes' names */
    bool known;
};

static void announce(const struct devices *devices)
{
    g_autoptr(GArray) observers = g_array_copy(devices->observers); /* one may remove itself */
    for (unsigned i = 0; i < observers->len; i++) {
        struct observer observer = g_array_index(observers, struct observer, i);
        if (observers_have(devices->observers, observer))
            ((devices_observer *)observer.function)(observer.data);
    }
}

void devices_reconsider(struct devices *devices)
{
    if (devices->known)
        announce(devices);
}

/* /dev is in memory, so this waits for neither a disk nor a driver. */
static unsigned hash_nodes(void)
{
    glob_t found = {0};
    glob("/dev/{nvidia*,kfd,dri/renderD*}", GLOB_BRACE, NULL, &found);
    unsigned hash = 0;
    for (size_t i = 0; i < found.gl_pathc; i++)
        hash = 31 * hash + g_str_hash(found.gl_pathv[i]);
    globfree(&found);
    return hash;
}

static void apply_settings(const struct devices *devices, struct device *device)
{
    const struct settings *settings = devices->services->settings;
    struct setting_scope scope = device_scope(device);
    const char *named = settings_text(settings, "backend", &scope);
    for (unsigned i = 0; i < device->backends->len && !g_str_equal(named, "auto"); i++) {
        struct device_backend *backend = device->backends->pdata[i];
        if (!backend->refusal && !g_str_equal(backend->name, named))
            backend->refusal = g_strdup_printf("backend is set to %s (%s)", named,
                                               settings_origin(settings, "backend", &scope));
    }
    bool excluded = device->is_cpu && !settings_bool(settings, "allow_cpu", NULL);
    values_replace(&device->exclusion, excluded ? "the processor is used only with --allow-cpu" : NULL);
    if (devices->services->watch_only)
        values_replace(&device->exclusion, "pulsard watch runs no tasks");
}

static void log_device(const struct device *device)
{
    for (unsigned i = 0; i < device->backends->len; i++) {
        const struct device_backend *backend = device->backends->pdata[i];
        if (backend->refusal)
            log_info("%s: not using %s: %s", device->name, backend->name, backend->refusal);
    }
    if (device_defect(device))
        log_info("%s (%s) is not used: %s", device->name, device->id, device_defect(device));
    else if (!device_backend(device))
        log_info("%s (%s) is left to projects' own applications", device->name, device->id);
}

static void take_device(struct devices *devices, json_t *entry, GPtrArray *seen)
{
    const char *id = values_get_text(entry, "id", "");
    struct device *device = devices_find(devices, id);
    if (!device) {
        g_ptr_array_add(devices->all, device = device_create(id));
        device->health = health_create(devices->services, device);
    }
    g_ptr_array_add(seen, device);
    if (device->proven)
        return;
    if (!device->present)
        health_note_return(device->health);
    bool news = !device->present ||
                !json_equal(json_object_get(entry, "backends"), json_object_get(device->listing, "backends"));
    device_update(device, entry);
    apply_settings(devices, device);
    if (news && !devices->services->watch_only)
        log_device(device);
}

static void take_devices(struct devices *devices, const json_t *entries)
{
    g_autoptr(GPtrArray) seen = g_ptr_array_new();
    for (size_t i = 0; i < json_array_size(entries); i++)
        take_device(devices, json_array_get(entries, i), seen);
    for (unsigned i = 0; i < devices->all->len; i++) {
        struct device *device = devices->all->pdata[i];
        if (!device->present || device->proven || g_ptr_array_find(seen, device, NULL))
            continue;
        device->present = false;
        log_warning("%s (%s) has gone away", device->name, device->id);
    }
}

static void take_problems(struct devices *devices, json_t *problems)
{
    for (size_t i = 0; i < json_array_size(problems) && !json_equal(problems, devices->problems); i++) {
        const json_t *problem = json_array_get(problems, i);
        log_info("no devices from %s: %s", values_get_text(problem, "backend", "any API"),
                 values_get_text(problem, "reason", ""));
    }
    json_array_clear(devices->problems);
    json_array_extend(devices->problems, problems);
}

static void on_probed(json_t *listing, const GError *error, void *data)
{
    struct devices *devices = data;
    if (listing) {
        take_devices(devices, json_object_get(listing, "devices"));
        take_problems(devices, json_object_get(listing, "problems"));
    } else {
        json_auto_t *problems = json_pack("[{snso}]", "backend", "reason", values_text(error->message));
        take_problems(devices, problems);
    }
    g_clear_pointer(&devices->probe, probe_destroy);
    devices->known = true;
    timer_set(devices->look, settings_real(devices->services->settings, "probe_seconds", NULL));
    announce(devices);
}

void devices_probe(struct devices *devices)
{
    if (devices->probe)
        return;
    g_autoptr(GError) error = NULL;
    devices->nodes = hash_nodes();
    devices->probe = probe_start(devices->services, on_probed, devices, &error);
    if (!devices->probe)
        on_probed(NULL, error, devices);
}

static void on_look(void *data)
{
    struct devices *devices = data;
    bool have_card = devices->services->watch_only;
    for (unsigned i = 0; i < devices->all->len; i++) {
        const struct device *device = devices->all->pdata[i];
        have_card |= !device->is_cpu && !device_defect(device) &&
                     (device_backend(device) || device->hosts_applications);
    }
    bool due = ++devices->looks % LOOKS_PER_PROBE == 0;
    if (due || !have_card || hash_nodes() != devices->nodes)
        devices_probe(devices);
    else
        timer_set(devices->look, settings_real(devices->services->settings, "probe_seconds", NULL));
}

struct devices *devices_create(struct services *services)
{
    struct devices *devices = g_new(struct devices, 1);
    *devices = (struct devices){.services = services,
                                .all = g_ptr_array_new_with_free_func((GDestroyNotify)device_destroy),
                                .problems = json_array(),
                                .observers = observers_create(),
                                .look = timer_new(services->base, on_look, devices)};
    return devices;
}

void devices_destroy(struct devices *devices)
{
    g_clear_pointer(&devices->probe, probe_destroy);
    timer_destroy(devices->look);
    g_ptr_array_unref(devices->all);
    json_decref(devices->problems);
    g_array_unref(devices->observers);
    g_free(devices);
}

bool devices_known(const struct devices *devices)
{
    return devices->known;
}

const GPtrArray *devices_all(const struct devices *devices)
{
    return devices->all;
}

struct device *devices_find(const struct devices *devices, const char *id)
{
    for (unsigned i = 0; i < devices->all->len; i++) {
        struct device *device = devices->all->pdata[i];
        if (g_str_equal(device->id, id))
            return device;
    }
    return NULL;
}

json_t *devices_to_json(const struct devices *devices)
{
    json_t *described = json_array();
    for (unsigned i = 0, cards = 0; i < devices->all->len; i++) {
        const struct device *device = devices->all->pdata[i];
        json_t *object = device_to_json(device);
        json_object_set_new(object, "number", device->is_cpu ? json_null() : json_integer(cards++));
        json_array_append_new(described, object);
    }
    return described;
}

bool devices_is_named(const json_t *device, const char *name)
{
    const json_t *number = json_object_get(device, "number");
    gint64 given;
    if (g_ascii_string_to_signed(name, 10, 0, G_MAXINT, &given, NULL))
        return json_is_integer(number) && json_integer_value(number) == given;
    return setting_names(name, values_get_text(device, "id", NULL)) ||
           setting_names(name, values_get_text(device, "pci", NULL));
}

unsigned devices_usable(const struct devices *devices)
{
    unsigned count = 0;
    for (unsigned i = 0; i < devices->all->len; i++)
        count += !device_shown_obstacle(devices->all->pdata[i]);
    return count;
}

json_t *devices_problems(const struct devices *devices)
{
    return devices->problems;
}

void devices_hold(struct devices *devices, struct device *device, const char *holder, const char *reason)
{
    if (g_strcmp0(reason, values_get_text(device->holds, holder, NULL)) == 0)
        return;
    if (reason)
        json_object_set_new(device->holds, holder, values_text(reason));
    else
        json_object_del(device->holds, holder);
    announce(devices);
}

void devices_refuse(struct devices *devices, struct device *device, const char *backend, const char *reason)
{
    struct device_backend *refused = device_find_backend(device, backend);
    if (!refused || refused->refusal)
        return;
    refused->refusal = g_strdup(reason);
    refused->failed = true;
    const struct device_backend *next = device_backend(device);
    log_warning("%s: not using %s: %s; %s%s", device->name, backend, reason,
                next ? "going on with " : "it has no other back end", next ? next->name : "");
    announce(devices);
}

void devices_forgive(struct devices *devices, struct device *device, const char *backend)
{
    struct device_backend *refused = device_find_backend(device, backend);
    if (!refused || !refused->failed)
        return;
    refused->failed = false;
    g_clear_pointer(&refused->refusal, g_free);
    announce(devices);
}

void devices_observe(struct devices *devices, devices_observer *observer, void *data)
{
    observers_add(devices->observers, (observer_fn *)observer, data);
}

void devices_unobserve(struct devices *devices, devices_observer *observer, void *data)
{
    observers_remove(devices->observers, (observer_fn *)observer, data);
}
