/* BOINC projects as a source of tasks, and what the rest of the daemon may ask of them. Records that are
 * returned belong to the source and last until the running callback returns. */
#pragma once

#include "client/boinc/account.h"
#include "client/core/source.h"
#include "client/devices/device.h"
#include "client/http/http.h"

#if defined(__aarch64__)
#define BOINC_PLATFORM "aarch64-unknown-linux-gnu"
#else
#define BOINC_PLATFORM "x86_64-pc-linux-gnu"
#endif

/* The release of the stock client that we pass for. */
enum { BOINC_MAJOR = 7, BOINC_MINOR = 20, BOINC_RELEASE = 5 };

/* The runner of tasks that need an application other than our search. When such a task is ready, its inputs
 * and its version's files are checked and in the project's folder. The runner makes task->dir, which is
 * STATE/slots/ID, and leaves the outputs in the project's folder, durably; the source removes both. */
#define BOINC_RUNNER_SLOT "slot"

extern const struct source boinc_source;

/* The proxy, certificates and time-out that the settings give for a project, which need not be attached. */
struct http_route boinc_project_route(const struct services *services, const char *url);

/* These return NULL for a project, or a task of a project, that is not an open one of this source. */
const struct boinc_account *boinc_account(const struct project *row);
const char *boinc_project_dir(const struct project *row);
const struct boinc_job *boinc_task_job(const struct task *task);

/* The version that runs it; NULL if there is none. A volunteer's is matched by application and plan class, so
 * a change of its number keeps the queue. */
const struct boinc_version *boinc_task_version(const struct task *task);

/* These two are for a task that has a version. The words that follow its own command line; and, as it starts,
 * a call that makes its record and its report name that version. */
const char *boinc_task_cmdline(const struct task *task);
void boinc_task_take_version(struct task *task);

/* Names its project, application and version. The caller frees it. */
char *boinc_task_version_key(const struct task *task);

/* Its application has failed on its device. Returns whether it should now be tried on another model of card.
 */
bool boinc_task_note_failure(struct task *task);

/* The {signature, key} of each file that the project must have signed for a task, by the file's name.
 * The caller owns the object. */
json_t *boinc_task_signatures(const struct task *task);

/* Has those files of a ready task checked, and any bad one downloaded again, before it goes on. */
void boinc_task_fetch_again(struct task *task);

/* Keeps the end of the application's log for the report. Call it before the task ends. The report's exit
 * status is task->exit_code. */
void boinc_task_set_log(struct task *task, const char *text);

/* A keeper's `post`, which the caller owns, and its events about that; see client/keeper/keeper.h. Other
 * events are ignored. */
json_t *boinc_task_post(const struct task *task);
void boinc_task_take_post(struct task *task, const json_t *message);

/* Takes the versions of app_info.xml, an array of struct boinc_version that frees its elements, or NULL if
 * there is no such file. With them, the project is asked as an anonymous platform. */
void boinc_set_volunteer_versions(struct project *row, GPtrArray *versions);

/* While there is a reason, which `status` shows, the project's scheduler is not contacted. NULL ends it. */
void boinc_hold(struct project *row, const char *reason);

/* An array of {name, direction, bytes, done_bytes, active, failures, retry_s, problem}, at most `limit` each
 * way. The caller owns it. */
json_t *boinc_transfers(const struct project *row, size_t limit);

/* Ends the wait of the named transfer, or of all. False if there is none. */
bool boinc_retry_transfer(struct project *row, const char *name);

/* Gives the named transfer up, which fails the tasks that need it. False if there is none. */
bool boinc_abort_transfer(struct project *row, const char *name);

/* The kind of processor that BOINC takes a device for. A card of an unknown vendor counts as BOINC_CPU. */
enum boinc_resource boinc_device_resource(const struct device *device);

/* A <host_info> element, as the scheduler gets it. With a NULL project it has no id and no disk. */
void boinc_write_host_info(GString *out, const struct project *row);

/* The stock client's figure, or a modest one if the driver's clock or count of units is nonsense. */
double boinc_device_flops(const struct device *device);
