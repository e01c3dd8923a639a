/* What a card got done while a group's tasks were on it. It needs no GPU time. */
#pragma once

#include "client/compare/groups.h"

/* An array of {project, app, family, tasks_per_hour}, in typical tasks; the group's own set is first. A task
 * that was only partly inside that time counts in part. */
json_t *throughput_during(const struct sets *sets, const struct set *own, const struct group *group);
