/* Keeps an open project in step with its app_info.xml and app_config.xml. A file with a mistake changes
 * nothing. */
#pragma once

#include "client/sources/boinc/internal.h"

struct app_files_watch *app_files_watch_open(struct boinc_project *project);
void app_files_watch_close(struct app_files_watch *watch);

/* Whether the files have been looked for. No task starts and no work is fetched before. */
bool app_files_watch_is_known(const struct app_files_watch *watch);

/* What is wrong with them, or NULL. */
const char *app_files_watch_problem(const struct app_files_watch *watch);

/* For the calls of app_config.h; it may be NULL. */
const struct xml *app_files_watch_config(const struct app_files_watch *watch);

/* The source's method. */
void app_files_watch_demand(void *state, const struct task *task, struct demand *demand);

/* Checks the names in app_config.xml again, after a change of the project's versions. */
void app_files_watch_review(struct app_files_watch *watch);
