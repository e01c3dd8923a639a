/* Keeps an open project in step with its app_info.xml and app_config.xml. A file with a mistake changes
 * nothing. */
#pragma once

#include "client/sources/boinc/state.h"

struct volunteer *volunteer_open(struct boinc_project *project);
void volunteer_close(struct volunteer *volunteer);

/* Whether the files have been looked for. No task starts and no work is fetched before. */
bool volunteer_is_known(const struct volunteer *volunteer);

/* What is wrong with them, or NULL. */
const char *volunteer_problem(const struct volunteer *volunteer);

/* For the calls of app_config.h; it may be NULL. */
const struct xml *volunteer_config(const struct volunteer *volunteer);

/* The source's method. */
void volunteer_demand(void *state, const struct task *task, struct demand *demand);
