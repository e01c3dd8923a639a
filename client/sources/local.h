/* The source of submitted files. Its tasks read their inputs and write their results where the user said. */
#pragma once

#include "client/api/api.h"
#include "client/sources/source.h"

#define LOCAL_APP "pulsard-search"
#define LOCAL_FILE_LIMIT 100000

extern const struct source local_source;

/* {files, bank, zap, flags, out_dir}, with absolute paths. Either every file becomes a task or none does. */
void local_route_submit(struct api_request *request);

/* "NAME.cand" for "dir/NAME.ext". The caller frees it. */
char *local_result_name(const char *file);

/* Whether an absolute path is a regular file that this process can read. It waits for the disk. */
bool local_check_input(const char *path, GError **error);
