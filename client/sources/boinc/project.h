/* Opens and closes a project, and gives the other files its settings, its clock and its messages. */
#pragma once

#include "client/sources/boinc/internal.h"

struct boinc_project *project_open(struct services *services, struct project *row);
void project_close(struct boinc_project *project);

/* Deletes a project that is not open, with its folders. */
void project_remove(struct services *services, struct project *row);

/* NULL unless the row is an open project of this source. */
struct boinc_project *project_of(const struct project *row);

/* For the span of a callback of the pool or the store. Release returns false if the project has been closed.
 */
struct boinc_project *project_keep(struct boinc_project *project);
bool project_release(struct boinc_project *project);

/* A random cross-project id for a host. The caller frees it. */
char *project_make_host_cpid(void);

/* Gives all projects a new one. A server that replaces a host's id has seen two computers use it, and would
 * merge them again if they kept one cross-project id. */
void project_renew_host_cpid(struct boinc_project *project);

void project_save(struct boinc_project *project);
double project_setting(const struct boinc_project *project, const char *name);
double project_share(const struct boinc_project *project);

/* The unit of every back-off, in seconds. */
double project_retry_unit(const struct boinc_project *project);

/* Starts a request by the project's route. */
struct http_call *project_call(struct boinc_project *project, struct http_request *request,
                               http_done_fn *done, void *data);

/* Unix time as the server has it, which deadlines are in. It does not follow jumps of this machine's clock.
 */
double project_server_time(const struct boinc_project *project);
void project_set_server_time(struct boinc_project *project, double time);

/* Logs a message of the server's, and keeps it for `status`. */
void project_add_message(struct boinc_project *project, const char *priority, const char *text);
