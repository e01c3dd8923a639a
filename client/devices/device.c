#include "client/devices/device.h"

#include "client/base/values.h"
#include "client/devices/health.h"

static const char ALL_REFUSED[] = "every back end was refused";

static void free_backend(void *data)
{
    struct device_backend *backend = data;
    g_free(backend->name);
    g_free(backend->driver);
    g_free(backend->refusal);
    g_free(backend);
}

struct device *device_create(const char *id)
{
    struct device *device = g_new(struct device, 1);
    *device = (struct device){.id = g_strdup(id),
                              .backends = g_ptr_array_new_with_free_func(free_backend),
                              .holds = json_object(),
                              .sensors = json_object()};
    return device;
}

void device_destroy(struct device *device)
{
    char *texts[] = {device->id,           device->name,       device->vendor,    device->uuid,
                     device->pci,          device->capability, device->exclusion, device->idle_reason,
                     device->spare_reason, device->fault};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        g_free(texts[i]);
    g_clear_pointer(&device->health, health_destroy);
    g_ptr_array_unref(device->backends);
    json_decref(device->listing);
    json_decref(device->holds);
    json_decref(device->sensors);
    g_free(device);
}

struct device_backend *device_find_backend(const struct device *device, const char *name)
{
    for (unsigned i = 0; i < device->backends->len; i++) {
        struct device_backend *backend = device->backends->pdata[i];
        if (g_str_equal(backend->name, name))
            return backend;
    }
    return NULL;
}

static struct device_backend *read_backend(const struct device *device, const json_t *entry)
{
    struct device_backend *backend = g_new0(struct device_backend, 1);
    backend->name = g_strdup(values_get_text(entry, "backend", ""));
    backend->driver = g_strdup(values_get_text(entry, "driver", ""));
    backend->api_version = values_get_int(entry, "api_version");
    const struct device_backend *before = device_find_backend(device, backend->name);
    backend->failed = before && before->failed && g_str_equal(before->driver, backend->driver);
    backend->refusal = g_strdup(backend->failed ? before->refusal : values_get_text(entry, "refusal", NULL));
    return backend;
}

void device_update(struct device *device, json_t *listing)
{
    values_replace(&device->name, values_get_text(listing, "name", device->id));
    values_replace(&device->vendor, values_get_text(listing, "vendor", ""));
    values_replace(&device->uuid, values_get_text(listing, "uuid", NULL));
    values_replace(&device->pci, values_get_text(listing, "pci", NULL));
    values_replace(&device->capability, values_get_text(listing, "capability", NULL));
    device->is_cpu = json_is_true(json_object_get(listing, "is_cpu"));
    device->memory_bytes = values_get_real(listing, "memory_bytes");
    device->units = (int)CLAMP(values_get_real(listing, "units"), 0, G_MAXINT);
    device->clock_mhz = (int)CLAMP(values_get_real(listing, "clock_mhz"), 0, G_MAXINT);
    device->present = true;

    GPtrArray *backends = g_ptr_array_new_with_free_func(free_backend);
    const json_t *entries = json_object_get(listing, "backends");
    for (size_t i = 0; i < json_array_size(entries); i++)
        g_ptr_array_add(backends, read_backend(device, json_array_get(entries, i)));
    g_ptr_array_unref(device->backends);
    device->backends = backends;
    json_incref(listing);
    json_decref(device->listing);
    device->listing = listing;
}

const struct device_backend *device_backend(const struct device *device)
{
    for (unsigned i = 0; i < device->backends->len; i++) {
        const struct device_backend *backend = device->backends->pdata[i];
        if (!backend->refusal)
            return backend;
    }
    return NULL;
}

struct setting_scope device_scope(const struct device *device)
{
    return (struct setting_scope){.gpu = device->id, .gpu_pci = device->pci};
}

static const char *absence(const struct device *device)
{
    return device->present ? device->exclusion : "it has gone away";
}

static const char *first_hold(const struct device *device)
{
    return json_string_value(json_object_iter_value(json_object_iter(device->holds)));
}

const char *device_defect(const struct device *device)
{
    return absence(device) ? absence(device) : device->fault;
}

const char *device_worker_obstacle(const struct device *device)
{
    if (absence(device))
        return absence(device);
    return device_backend(device) ? first_hold(device) : ALL_REFUSED;
}

const char *device_shown_obstacle(const struct device *device)
{
    if (device->fault || device->hosts_applications)
        return device_obstacle(device);
    return device->given_up && !absence(device) ? ALL_REFUSED : device_worker_obstacle(device);
}

const char *device_obstacle(const struct device *device)
{
    const char *defect = device_defect(device);
    return defect ? defect : first_hold(device);
}

json_t *device_to_json(const struct device *device)
{
    json_t *object = json_deep_copy(device->listing);
    for (unsigned i = 0; i < device->backends->len; i++) {
        const struct device_backend *backend = device->backends->pdata[i];
        json_object_set_new(json_array_get(json_object_get(object, "backends"), i), "refusal",
                            values_text(backend->refusal));
    }
    const struct device_backend *chosen =
        device_defect(device) || device->given_up ? NULL : device_backend(device);
    const char *obstacle = device_shown_obstacle(device);
    json_object_update_new(
        object, json_pack("{sb sb ss? ss? so so so}", "present", device->present, "usable", !obstacle,
                          "backend", chosen ? chosen->name : NULL, "driver", chosen ? chosen->driver : NULL,
                          "idle_reason", values_text(obstacle ? obstacle : device->idle_reason), "holds",
                          json_deep_copy(device->holds), "sensors", json_deep_copy(device->sensors)));
    return object;
}
