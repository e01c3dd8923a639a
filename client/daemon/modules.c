#include "client/daemon/modules.h"

#include "client/api/server.h"
#include "client/daemon/notify.h"
#include "client/sources/source.h"

const struct module modules_table[] = {
    {sources_start, sources_stop},
    {server_start, server_stop},
    {notify_start, notify_stop},
    {NULL},
};
