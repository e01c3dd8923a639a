/* The source of submitted files. Its tasks read their inputs and write their results where the user said. */
#pragma once

#include <sys/types.h>

#include "client/core/api.h"
#include "client/core/source.h"

#define LOCAL_APP "pulsard-search"
#define LOCAL_FILE_LIMIT 100000

extern const struct source local_source;

/* {files, bank, zap, known, flags, out_dir}, with absolute paths. Either every file becomes a task or none
 * does. */
void local_route_submit(struct api_request *request);

/* Whether so many more tasks may be queued. */
bool local_check_room(const struct services *services, unsigned more, GError **error);

/* Takes an object of records. Each of a task that could be retried gains its files' "stamps", or else a
 * "refusal" that tells why not. It waits for the disk. */
void local_prepare_retries(const char *state_dir, uid_t caller, json_t *records);

/* Queues such a record's task again. The record of the failure stays, and the new task has the same name. */
void local_retry(struct queue *queue, const json_t *record);

/* "NAME.cand" for "dir/NAME.ext". The caller frees it. */
char *local_result_name(const char *file);

/* Whether an absolute path is a regular file that this process can read. It waits for the disk. */
bool local_check_input(const char *path, GError **error);
