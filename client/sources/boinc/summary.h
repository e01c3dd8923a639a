/* The host and the settings in BOINC's terms, as applications and BOINC's tools are told of them. */
#pragma once

#include <glib.h>

#include "client/core/services.h"

struct host;
struct project;

/* A <host_info> with the cards inside it. With a NULL project it has no id and no disk. */
void summary_write_host(GString *out, const struct services *services, const struct project *row);
void summary_write_host_as(GString *out, const struct services *services, const struct host *host,
                           const char *host_cpid);

/* The <global_preferences> that are in effect. */
void summary_write_preferences(GString *out, const struct services *services);
