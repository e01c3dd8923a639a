/* What downloads and uploads have in common: a limit on how many run at once, trying again, and being
 * cancelled at any step. */
#pragma once

#include "client/base/pool.h"
#include "client/boinc/records.h"
#include "client/http/http.h"

struct boinc_project;
struct transfer;

/* One direction of one project. After a few failures in a row at one server, all that have failed there wait.
 */
struct lane;

struct lane *lane_create(struct boinc_project *project);

/* Its transfers must be gone. */
void lane_destroy(struct lane *lane);

/* Has it look again, soon, at whether the settings let more transfers start. */
void lane_wake(struct lane *lane);

/* Ends every wait, or that of the named file alone. False if there is no such transfer. */
bool lane_retry(struct lane *lane, const char *name);

/* Ends the named transfer as a failure with this code. False if there is none. */
bool lane_abort(struct lane *lane, const char *name, int code);

/* Appends {name, direction, bytes, done_bytes, active, failures, retry_s, problem} for at most `limit`. */
void lane_describe(const struct lane *lane, const char *direction, json_t *array, size_t limit);

/* Why its latest attempt failed, or NULL. */
const char *lane_problem(const struct lane *lane);

/* `code` is 0, or a boinc_code with a `problem`. `file` has the size and checksum of what was uploaded. The
 * transfer is gone afterwards. */
typedef void transfer_done_fn(const struct boinc_file *file, int code, const char *problem, void *data);

struct transfer *download_start(struct boinc_project *project, const struct boinc_file *file,
                                transfer_done_fn *done, void *data);
struct transfer *upload_start(struct boinc_project *project, const struct boinc_file *file,
                              transfer_done_fn *done, void *data);

/* No callback follows. Takes NULL. */
void transfer_cancel(struct transfer *transfer);

/* The rest is for download.c and upload.c, whose structures start with this one. */

typedef void transfer_step(struct transfer *transfer);
typedef void transfer_reply_step(struct transfer *transfer, const struct http_reply *reply);

struct transfer {
    struct boinc_project *project; /* not for steps on the pool */
    struct boinc_file *file;       /* a copy */
    char *dir, *path;     /* the project's folder, and the file there; see content_find() for an input */
    char *plain, *packed; /* its scratch files, out of applications' reach */
    char *key;            /* the project's code-signing key */
    int failures;
    GError *error; /* for a step on the pool to set; cleared before each */
    int code;      /* likewise */

    struct lane *lane;
    char *server;
    GList link;
    struct timer *retry;
    double retry_at;
    char *problem;
    transfer_step *begin, *work, *then;
    transfer_reply_step *answered;
    struct http_call *call;
    bool active, on_pool, cancelled;
    bool tries_once; /* it ends with BOINC_DOWNLOAD_FAILED instead of being postponed */
    bool held_back;  /* it rests for its server's failures, not for its own */
    transfer_done_fn *done;
    void *data;
};

/* Makes a zeroed structure of `size` bytes. `begin` starts each attempt, never from within this call. */
void *transfer_create(struct lane *lane, size_t size, const struct boinc_file *file, transfer_step *begin,
                      transfer_done_fn *done, void *data);

/* Every step on the loop ends with one of these four. */
void transfer_work(struct transfer *transfer, transfer_step *work, transfer_step *then);
void transfer_call(struct transfer *transfer, struct http_request *request, transfer_reply_step *answered);
void transfer_postpone(struct transfer *transfer, const char *problem);
void transfer_finish(struct transfer *transfer, int code, const char *problem);
