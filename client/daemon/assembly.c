#include "client/daemon/assembly.h"

#include <event2/event.h>

#include "client/base/pool.h"
#include "client/base/state_dir.h"
#include "client/core/queue.h"
#include "client/devices/devices.h"
#include "client/policy/changes.h"
#include "client/scheduler/run_mode.h"
#include "client/sources/boinc/web_preferences.h"
#include "client/store/store.h"
#include "common/error.h"

bool assembly_open(struct services *services, GError **error)
{
    services->base = event_base_new();
    if (!services->base)
        return error_system(error, "cannot make an event loop");
    services->pool = pool_create(services->base);
    services->devices = devices_create(services);
    g_autofree char *database = g_build_filename(services->state_dir, STATE_DATABASE, NULL);
    services->store = store_open(database, !services->state_checked, services->base, services->pool, error);
    if (services->store && services->store_only)
        return true;
    if (services->store)
        services->queue = queue_load(services->store, error);
    if (services->queue && changes_load(services, error) && web_preferences_load(services, error))
        services->run_modes = run_mode_load(services, error);
    if (!services->run_modes)
        assembly_close(services, 1);
    return services->run_modes != NULL;
}

bool assembly_close(struct services *services, double timeout_s)
{
    g_clear_pointer(&services->run_modes, run_mode_destroy);
    g_clear_pointer(&services->web_preferences, web_preferences_destroy);
    g_clear_pointer(&services->devices, devices_destroy);
    if (services->store && !store_close(g_steal_pointer(&services->store), timeout_s))
        return false; /* its thread may still use the pool */
    g_clear_pointer(&services->queue, queue_destroy);
    g_clear_pointer(&services->pool, pool_destroy);
    g_clear_pointer(&services->base, event_base_free);
    return true;
}
