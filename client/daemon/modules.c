#include "client/daemon/modules.h"

#include "client/api/server.h"
#include "client/api/views.h"
#include "client/core/source.h"
#include "client/daemon/notify.h"
#include "client/daemon/privacy.h"
#include "client/daemon/upkeep.h"
#include "client/gui_rpc/gui_rpc.h"
#include "client/monitor/monitor.h"
#include "client/policy/auto_pause.h"
#include "client/policy/heat.h"
#include "client/policy/reload.h"
#include "client/scheduler/dispatch.h"
#include "client/scheduler/usage.h"
#include "client/sensors/sensors.h"
#include "client/sources/boinc/boinc_client.h"
#include "client/sources/boinc/manager/manager.h"
#include "client/sources/boinc/uptime.h"
#include "client/sources/boinc/web_preferences.h"
#include "client/watch/watch.h"

// clang-format off
const struct module modules_table[] = {
    {dispatch_start, dispatch_stop, dispatch_describe},
    {privacy_start, privacy_stop},
    {upkeep_start, upkeep_stop},
    {gui_rpc_start, gui_rpc_stop},
    {reload_start, reload_stop, reload_describe},
    {auto_pause_start, auto_pause_stop, auto_pause_describe},
    {sensors_start, sensors_stop},
    {usage_start, usage_stop},
    {heat_start, heat_stop},
    {monitor_start, monitor_stop},
    {watch_start, watch_stop, watch_describe},
    {uptime_start, uptime_stop},
    {boinc_client_start, boinc_client_stop},
    {sources_start, sources_stop},
    {manager_start, manager_stop, manager_describe},
    {server_start, server_stop},
    {notify_start, notify_stop},
    {NULL},
};
// clang-format on

void modules_route_status(struct api_request *request)
{
    json_t *status = views_status(request->services);
    for (const struct module *module = modules_table; module->start; module++)
        if (module->describe)
            module->describe(request->services, status);
    web_preferences_describe(request->services, status);
    api_reply(request, status);
}
