/* Turns a project's task into one for our own search. */
#pragma once

#include "client/boinc/records.h"

/* The search's arguments, or NULL if the task is not for it. Nothing of the server's command line is passed
 * on as it came: each file in it must be one of the task's, and becomes a link in the task's folder. */
char **builtin_arguments(const struct boinc_job *job, GError **error);

/* The names of the task's files, for builtin_stage(). The caller frees them. */
char **builtin_file_names(const struct boinc_job *job);

/* Makes the task's folder, durably, with a soft link for each name, of which some are `outputs`. For the
 * pool. */
bool builtin_stage(const char *task_dir, const char *project_dir, char *const *names, char *const *outputs,
                   GError **error);
