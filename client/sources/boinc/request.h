/* The texts that are posted to a project. The caller frees them. */
#pragma once

#include "client/sources/boinc/internal.h"

/* Asks for project->wishes, and reports the tasks that are marked as reported. */
GString *request_scheduler(const struct boinc_project *project);

GString *request_file_size(const struct boinc_file *file);

/* All that goes before the file's bytes. */
GString *request_upload(const struct boinc_file *file, int64_t offset);
