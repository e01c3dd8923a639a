/* The files that a project keeps on its hosts apart from any task, such as its logo, or tables that all its
 * applications read. Each gets one of BOINC's soft links in the project's folder, under its open name. No
 * task waits for them. */
#pragma once

#include "client/sources/boinc/internal.h"

/* Follows files_open(). */
void project_files_open(struct boinc_project *project);

/* Takes a reply's list in place of the last. `file_infos` comes from boinc_index(). The caller saves the
 * project. */
void project_files_take(struct boinc_project *project, const struct xml *reply, GHashTable *file_infos);

/* Fetches or links the named one; or with NULL, all. */
void project_files_advance(struct boinc_project *project, const char *name);
