/* What the files of this folder share: the state of one open project, and of all of them together. Times are
 * clock_now()'s unless said otherwise. */
#pragma once

#include "client/http/http.h"
#include "client/sources/boinc/boinc.h"
#include "client/sources/boinc/fetch.h"
#include "client/sources/boinc/host.h"

/* Lives as long as any project is open. */
struct boinc_client {
    struct services *services;
    struct http *http;
    GPtrArray *projects; /* of struct boinc_project */
    struct host host;
    struct timer *timer;
    bool stale; /* something has changed since the projects were last steered */
    double steered_at, measured_at;
    bool measuring, closed;
    double file_bytes;  /* of downloads that are here or on their way */
    GHashTable *warned; /* devices whose figures were found to be nonsense */
};

/* A live task with what only this source knows of it. */
struct boinc_task {
    struct boinc_project *project;
    struct task *task;
    struct boinc_job *job;
    GPtrArray *files;   /* the names that it holds in the project's folder, borrowed from the job */
    GPtrArray *uploads; /* of its outputs, by index; NULL where none is under way */
    enum { STAGING_NOT_YET, STAGING_NOW, STAGING_FAILED } staging; /* of its folder, while it is fetching */
    double staged_at;
    bool aborting;
    bool seems_late;    /* by a clock that the server has yet to confirm */
    bool delivered;     /* its outcome is durable */
    bool reported;      /* in the request that is under way */
    double finished_at; /* when it became ready to report, or 0 */
};

/* When the scheduler may next be contacted, and asked for work. */
struct pace {
    double delay_until; /* the server's wish */
    int failures;       /* contacts in a row */
    double backoff_until;
    int dry[BOINC_RESOURCES]; /* requests in a row that brought no work */
    double dry_until[BOINC_RESOURCES];
    int bad_tasks; /* failed tasks in a row */
    double bad_tasks_until;
    bool update; /* the user asked for contact */
};

struct boinc_project {
    struct boinc_client *client;
    struct services *services;
    struct project *row;
    struct boinc_account *account;
    char *dir, *scratch_dir;
    bool closed; /* it is kept only by callbacks that are still to come */

    GHashTable *tasks; /* struct task -> struct boinc_task */
    GHashTable *files; /* see files.c */
    struct lane *downloads, *uploads;
    GPtrArray *builtin_versions, *volunteer_versions; /* the latter may be NULL */

    struct app_files_watch *app_files;

    struct contact *contact; /* NULL unless one is under way */
    struct pace pace;
    double clock_offset; /* see project_server_time() */
    bool clock_known;    /* the server has told the time since the project was opened */
    bool needs_clock;    /* it has not, and some task seems late */
    char *hold;          /* see boinc_hold() */
    char *problem;       /* why the latest contact failed, or NULL */

    /* From the latest steering. */
    struct fetch_wish wishes[BOINC_RESOURCES];
    char *fetch_notes[BOINC_RESOURCES]; /* how work fetch stands; NULL if the host has no such device */
    double queued_s, next_deadline;
    int at_risk;
    struct timer *leave; /* ends a detach */
};

/* client.c */

struct boinc_client *boinc_client_join(struct services *services, struct boinc_project *project);
void boinc_client_leave(struct boinc_client *client, struct boinc_project *project);

/* Steers again soon. */
void boinc_client_wake(struct boinc_client *client);

/* How many more bytes may be downloaded to a disk that has `available`. */
double boinc_client_disk_room(const struct boinc_client *client, double available);

/* steer.c: gives back tasks and starts contacts. Returns the seconds until it should be called again. */
double steer_projects(struct boinc_client *client);

/* project.c */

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

/* Gives all projects a new one. A server that replaces a host's id has seen two computers use it, and would
 * merge them again if they kept one cross-project id. */
void project_renew_host_cpid(struct boinc_project *project);

void project_save(struct boinc_project *project);
double project_setting(const struct boinc_project *project, const char *name);
double project_share(const struct boinc_project *project);

/* The unit of every back-off, in seconds. */
double project_retry_unit(const struct boinc_project *project);

struct http_route project_route(const struct services *services, const char *url);

/* Starts a request by the project's route. */
struct http_call *project_call(struct boinc_project *project, struct http_request *request,
                               http_done_fn *done, void *data);

/* Unix time as the server has it, which deadlines are in. It does not follow jumps of this machine's clock.
 */
double project_server_time(const struct boinc_project *project);
void project_set_server_time(struct boinc_project *project, double time);

/* Logs a message of the server's, and keeps it for `status`. */
void project_add_message(struct boinc_project *project, const char *priority, const char *text);

/* versions.c */

bool versions_anonymous(const struct boinc_project *project);

/* Those that a request lists; the caller frees the array. */
GPtrArray *versions_listed(const struct boinc_project *project);

/* Makes one for each --builtin application on each kind of device that there is. */
void versions_update_builtin(struct boinc_project *project);

/* For a task that has just come, and for one that is held. */
const struct boinc_version *versions_choose(const struct boinc_project *project, const char *app,
                                            const struct boinc_job *job);
const struct boinc_version *versions_find(const struct boinc_task *boinc_task);

/* Takes a version that the server sent, unless it is refused. */
bool versions_add(struct boinc_project *project, struct boinc_version *version, GError **error);

/* Forgets versions that have a successor and no task. */
void versions_prune(struct boinc_project *project);

/* Why the owner's settings keep the project, or one of its applications, off a device; or NULL. */
const char *versions_exclusion(const struct boinc_project *project, const char *app,
                               const struct device *device);

/* Why a task cannot run on a device, or NULL. */
const char *versions_unsuitable(const struct boinc_task *boinc_task, const struct device *device);

/* The most tasks of an application that may run at once on the host, or 0. */
int versions_cap(const struct boinc_project *project, const char *app);

/* files.c */

enum file_role { FILE_DOWNLOAD, FILE_OUTPUT, FILE_VOLUNTEER };
struct file_entry;

void files_open(struct boinc_project *project);
void files_close(struct boinc_project *project);

/* Once the tasks are restored, removes what crashes left of transfers, but for downloads that go on.
 * An upload packs its file anew. */
void files_sweep(const struct boinc_project *project);

/* Claims a name in the project's folder. NULL if it is in use for another file. `present` is for what an
 * earlier run has put there. */
struct file_entry *files_hold(struct boinc_project *project, const struct boinc_file *file,
                              enum file_role role, bool present, GError **error);

/* With its last holder the file goes, unless it is sticky or the volunteer's. */
void files_release(struct boinc_project *project, const char *name);

/* Whether it is here and checked. If not it is fetched, and jobs_advance() or jobs_lose_file() follows. */
bool files_need(struct boinc_task *boinc_task, const char *name);

/* Has a held download checked again when it is next needed. */
void files_doubt(struct boinc_project *project, const char *name);

/* Once the volunteer holds no file, gives the names that are still held back to the project's files. */
void files_reclaim(struct boinc_project *project);

/* What an earlier reply said of a download that is still held, or NULL. */
const struct boinc_file *files_describe(const struct boinc_project *project, const char *name);

/* Counts a download against the disk limit, once; false if it needs more than `room`. */
bool files_reserve(struct boinc_project *project, const char *name, double room);

/* Lets a sticky file go; or, with a NULL name, those whose time is up. */
void files_unstick(struct boinc_project *project, const char *name);

/* jobs.c */

/* Takes up a task of an earlier run. */
void jobs_restore(struct boinc_project *project, struct task *task);

/* Makes a task of a job, which is taken. With a `refusal`, or if it cannot run, the task fails at once. */
void jobs_accept(struct boinc_project *project, const char *name, const char *app, double deadline,
                 struct boinc_job *job, const GError *refusal);

void jobs_advance(struct boinc_task *boinc_task);
void jobs_lose_file(struct boinc_task *boinc_task, const char *name, int code, const char *problem);
void jobs_abort(struct boinc_task *boinc_task, enum boinc_code status, const char *reason);
void jobs_save(struct boinc_task *boinc_task);

/* Puts the job into its task, to be stored with it. */
void jobs_pack(struct boinc_task *boinc_task);

/* Frees what is in memory only. */
void jobs_forget(void *data);

/* outcome.c */

/* Learns from a task that has its outcome. */
void outcome_note(struct boinc_task *boinc_task);

/* Uploads, and then waits to be reported. */
void outcome_deliver(struct boinc_task *boinc_task);
void outcome_retire(struct boinc_task *boinc_task);

/* The device time that it has had. */
double outcome_used_s(const struct task *task);

/* contact.c */

void contact_start(struct boinc_project *project);
void contact_cancel(struct boinc_project *project);
double contact_age(const struct contact *contact);

/* reply.c: acts on a whole reply, and counts the new tasks of each resource. */
void reply_apply(struct boinc_project *project, const struct xml *reply, int new_tasks[BOINC_RESOURCES]);
