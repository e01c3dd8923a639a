#include "client/policy/reload.h"

#include <event2/event.h>
#include <signal.h>
#include <systemd/sd-daemon.h>

#include "client/base/pool.h"
#include "client/base/values.h"
#include "client/boinc/preferences.h"
#include "client/devices/devices.h"
#include "client/policy/changes.h"
#include "client/sources/boinc/web_preferences.h"
#include "common/log.h"

/* One reading, for all who had asked before it began. */
struct reading {
    struct reload *reload;
    GPtrArray *askers;
    char *path;
    GPtrArray *values;
    GError *error;
    char *state_dir;
    json_t *override;
    GError *override_error;
};

struct reload {
    struct services *services;
    struct event *hang_up;
    GPtrArray *askers; /* of struct api_request, or NULL for a signal */
    bool busy;
    char *refusal;
};

static void read_off_loop(void *data)
{
    struct reading *reading = data;
    reading->override = preferences_load_override(reading->state_dir, &reading->override_error);
    if (reading->path)
        reading->values = settings_file_read(reading->path, &reading->error);
    else
        reading->values = g_ptr_array_new();
}

static void begin(struct reload *reload);

static void on_read(void *data)
{
    g_autofree struct reading *reading = data;
    struct reload *reload = reading->reload;
    json_auto_t *notes = json_array();
    if (!reading->path)
        json_array_append_new(notes, json_string("the daemon was started without a configuration file"));
    web_preferences_take_override(reload->services, reading->override, reading->override_error);
    if (reading->override_error)
        log_error("%s; the old override stays", reading->override_error->message);
    g_clear_pointer(&reload->refusal, g_free);
    if (reading->values && changes_take_file(reload->services, reading->values, notes, &reading->error)) {
        log_info("the settings were reloaded");
    } else {
        reload->refusal = g_strdup_printf("%s; the old settings stay", reading->error->message);
        log_error("%s", reload->refusal);
    }
    for (size_t i = 0; i < json_array_size(notes); i++)
        log_warning("%s", json_string_value(json_array_get(notes, i)));
    sd_notify(0, "READY=1");
    for (unsigned i = 0; i < reading->askers->len; i++) {
        struct api_request *request = reading->askers->pdata[i];
        if (request && reload->refusal)
            api_refuse(request, API_BAD_REQUEST, "%s", reload->refusal);
        else if (request && reading->override_error)
            api_refuse(request, API_BAD_REQUEST, "%s; the old override stays",
                       reading->override_error->message);
        else if (request)
            api_reply(request, json_pack("{sO}", "notes", notes));
    }
    g_ptr_array_unref(reading->askers);
    g_clear_error(&reading->error);
    g_clear_error(&reading->override_error);
    g_free(reading->state_dir);
    g_free(reading->path);
    reload->busy = false;
    begin(reload);
}

static void begin(struct reload *reload)
{
    if (reload->busy || !reload->askers->len)
        return;
    sd_notifyf(0, "RELOADING=1\nMONOTONIC_USEC=%" G_GINT64_FORMAT, g_get_monotonic_time());
    struct reading reading = {reload, reload->askers, g_strdup(settings_path(reload->services->settings)),
                              .state_dir = g_strdup(reload->services->state_dir)};
    reload->askers = g_ptr_array_new();
    reload->busy = true;
    pool_run(reload->services->pool, read_off_loop, on_read, g_memdup2(&reading, sizeof reading));
}

static void on_hang_up(evutil_socket_t number G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *data)
{
    struct reload *reload = data;
    g_ptr_array_add(reload->askers, NULL);
    begin(reload);
}

void reload_route(struct api_request *request)
{
    g_ptr_array_add(request->services->reload->askers, request);
    begin(request->services->reload);
}

char *reload_trouble(const struct services *services)
{
    if (services->reload && services->reload->refusal)
        return g_strdup(services->reload->refusal);
    g_autoptr(GError) error = NULL;
    if (changes_check_rules(services, &error) && devices_known(services->devices))
        changes_check_cards(services, &error);
    return error ? g_strdup(error->message) : NULL;
}

void reload_describe(const struct services *services, json_t *status)
{
    g_autofree char *trouble = reload_trouble(services);
    json_object_set_new(status, "settings_trouble", values_text(trouble));
}

/* A card that is missing at the start may only be late, so that is no reason to exit. */
static void on_first_probe(void *data)
{
    struct reload *reload = data;
    devices_unobserve(reload->services->devices, on_first_probe, reload);
    g_autofree char *trouble = reload_trouble(reload->services);
    if (trouble)
        log_warning("%s", trouble);
}

void *reload_start(struct services *services, GError **error)
{
    if (!changes_check_rules(services, error))
        return NULL;
    struct reload *reload = g_new(struct reload, 1);
    *reload = (struct reload){services, evsignal_new(services->base, SIGHUP, on_hang_up, reload),
                              g_ptr_array_new()};
    evsignal_add(reload->hang_up, NULL);
    devices_observe(services->devices, on_first_probe, reload);
    return services->reload = reload;
}

void reload_stop(void *module)
{
    struct reload *reload = module;
    reload->services->reload = NULL;
    devices_unobserve(reload->services->devices, on_first_probe, reload);
    event_free(reload->hang_up);
    signal(SIGHUP, SIG_IGN); /* it must not cut the last commit short */
    g_ptr_array_unref(reload->askers);
    g_free(reload->refusal);
    g_free(reload);
}
