/* The spool holds the inputs and results of users whose files the daemon cannot reach. A batch is one
 * `submit`: a folder in STATE/spool, opened by a UUID that only its submitter keeps. The submitter puts its
 * files there, submits those paths with the UUID, and fetches what appears in the batch's "out". */
#pragma once

#include "client/core/api.h"

#define SPOOL_FOLDER "spool"
#define SPOOL_PIECE_BYTES (512 << 10)

/* A digest of the UUID, since paths get into logs. The caller frees it. */
char *spool_folder_name(const char *batch);

/* The daemon opens a task's files with its own rights, which must not become the submitter's. So this refuses
 * a path that is not in that batch, or for NULL in any. `path` may be NULL. It asks the disk. */
bool spool_check_path(const char *state_dir, const char *batch, const char *path, GError **error);

/* The same for all paths of a submission, unless it is from root or the daemon's own user. */
bool spool_check_submission(const char *state_dir, const json_t *body, GError **error);

/* {batch, kind: series|bank|zap|known, name, offset, data, last} -> {path, out_dir, next_id}. Data is base64;
 * a file is durable once its last piece is answered. */
void spool_route_put(struct api_request *request);

/* {batch} -> {pending, results}: the names of the results that tasks still owe, and of those that are in. */
void spool_route_list(struct api_request *request);

/* {batch, name} -> {data} */
void spool_route_get(struct api_request *request);

/* {batch, name} removes a result; {batch} removes the batch, unless a task still needs it. */
void spool_route_drop(struct api_request *request);
