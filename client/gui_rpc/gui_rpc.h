/* BOINC's GUI RPC, so that boinccmd, boinctui and BOINC Manager can watch and steer the daemon. */
#pragma once

#include <glib.h>

#include "client/core/services.h"

/* The module. A port that is taken is only a warning; a password file that cannot be used is an error. */
void *gui_rpc_start(struct services *services, GError **error);
void gui_rpc_stop(void *module);
