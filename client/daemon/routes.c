/* Every route of the JSON API. Each also has an entry in docs/api.md. */
#include "client/api/attach.h"
#include "client/api/control.h"
#include "client/api/views.h"
#include "client/compare/compare.h"
#include "client/core/api.h"
#include "client/daemon/modules.h"
#include "client/dashboard/pages.h"
#include "client/monitor/candidates.h"
#include "client/monitor/stderr.h"
#include "client/monitor/timeline.h"
#include "client/policy/reload.h"
#include "client/policy/requests.h"
#include "client/sources/boinc/manager/manager.h"
#include "client/sources/boinc/network.h"
#include "client/sources/boinc/web_preferences.h"
#include "client/sources/local/local.h"
#include "client/sources/local/spool.h"

const struct api_route api_routes[] = {
    {"GET", "/api/status", modules_route_status, .offline = true},
    {"GET", "/api/devices", views_route_devices, .offline = true},
    {"GET", "/api/tasks", views_route_tasks, .offline = true},
    {"GET", "/api/report", views_route_report, .offline = true, .store_only = true},
    {"GET", "/api/outcomes", views_route_outcomes, .offline = true, .store_only = true},
    {"GET", "/api/recent", candidates_route_recent, .offline = true},
    {"GET", "/api/candidates", candidates_route, .offline = true},
    {"GET", "/api/stderr", stderr_route, .offline = true, .store_only = true},
    {"GET", "/api/timeline", timeline_route},
    {"GET", "/api/dashboard", pages_route_address},
    {"GET", "/api/config", policy_route_config, .offline = true},
    {"POST", "/api/set", policy_route_set, .offline = true},
    {"POST", "/api/reload", reload_route},
    {"POST", "/api/pause", policy_route_pause, .offline = true},
    {"POST", "/api/drain", policy_route_drain, .offline = true},
    {"POST", "/api/resume", policy_route_resume, .offline = true},
    {"GET", "/api/compare", compare_route, .offline = true},
    {"POST", "/api/submit", local_route_submit, .offline = true},
    {"POST", "/api/spool/put", spool_route_put, .offline = true},
    {"POST", "/api/spool/list", spool_route_list, .offline = true},
    {"POST", "/api/spool/get", spool_route_get, .offline = true},
    {"POST", "/api/spool/drop", spool_route_drop, .offline = true},
    {"POST", "/api/attach", attach_route, .offline = true},
    {"POST", "/api/manager", manager_route, .offline = true},
    {"POST", "/api/project", control_route_project, .offline = true},
    {"POST", "/api/network", network_route, .offline = true},
    {"POST", "/api/preferences", web_preferences_route, .offline = true},
    {"POST", "/api/task", control_route_task, .offline = true},
    {NULL},
};
