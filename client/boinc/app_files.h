/* Reads the two files that a volunteer may put in a project's folder. It waits for the disk. A file that is
 * not there gives NULL and no error; any other fault names the file. */
#pragma once

#include "client/boinc/records.h"

#define APP_FILES_APP_INFO "app_info.xml"
#define APP_FILES_APP_CONFIG "app_config.xml"

/* The stock client's list of projects, of which the state folder may have a copy. */
#define APP_FILES_PROJECT_LIST "all_projects_list.xml"

enum { APP_FILES_MAX_BYTES = 1 << 20 };

/* An array of struct boinc_version that frees them. Every file that they name must be in the folder. */
GPtrArray *app_files_read_app_info(const char *project_dir, GError **error);

/* See app_config.h. */
struct xml *app_files_read_app_config(const char *project_dir, GError **error);

/* Removes a project's folder, but for those two files and the ones that app_info.xml describes. If that
 * cannot be read, nothing tells whose the files are, so all stay; so they do behind a link. */
void app_files_remove_the_rest(const char *project_dir);

/* Any XML file of BOINC's that people edit. */
struct xml *app_files_read_xml(const char *path, const char *root, size_t limit, GError **error);
