/* app_config.xml, in which a volunteer says how a project's applications are to run. */
#pragma once

#include "client/boinc/records.h"

/* What it says of one version. Zero means nothing, and so does NULL. */
struct app_choices {
    double gpu_usage, cpu_usage;
    const char *cmdline; /* belongs to the document */
};

/* `config` is the root of the document; all but this check also take NULL. */
bool app_config_check(const struct xml *config, GError **error);

/* Names the first part that has no effect on a project with these versions. The rest still applies. */
bool app_config_check_use(const struct xml *config, const GPtrArray *versions, GError **error);

struct app_choices app_config_choices(const struct xml *config, const struct boinc_version *version);

/* The most tasks of an application at once, or with NULL of the project; 0 for no limit. */
int app_config_limit(const struct xml *config, const char *app);

bool app_config_reports_at_once(const struct xml *config);
