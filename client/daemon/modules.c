#include "client/daemon/modules.h"

#include "client/api/server.h"
#include "client/daemon/notify.h"
#include "client/sensors/heat.h"
#include "client/sensors/sensors.h"
#include "client/sensors/usage.h"
#include "client/sources/source.h"

const struct module modules_table[] = {
    {sensors_start, sensors_stop},
    {usage_start, usage_stop},
    {heat_start, heat_stop},
    {sources_start, sources_stop},
    {server_start, server_stop},
    {notify_start, notify_stop},
    {NULL},
};
