/* The structures that the files of this folder share: the client, its open projects and their tasks. Times
 * are clock_now()'s unless said otherwise. */
#pragma once

#include "client/http/http.h"
#include "client/sources/boinc/boinc.h"
#include "client/sources/boinc/fetch.h"
#include "client/sources/boinc/host.h"

/* See boinc_client.h. */
struct boinc_client {
    struct services *services;
    struct http *http;
    GPtrArray *projects; /* of struct boinc_project */
    struct host host;
    struct timer *timer;
    bool stale; /* something has changed since the projects were last steered */
    double steered_at, measured_at;
    bool measuring;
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
    GSList *failed_on;          /* the devices on which its application has failed */
    int stored_up, stored_down; /* the job's numbers of trickles, as far as they are durable */
    enum { SALVAGE_NOT_YET, SALVAGE_NOW, SALVAGE_DONE } salvage; /* see trickles_salvage() */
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
    int bad_tasks;       /* failed tasks in a row */
    int fresh_bad_tasks; /* those of them since the latest contact began */
    double bad_tasks_until;
    double trickles_until; /* the scheduler has passed over those that wait */
    bool update;           /* the user asked for contact */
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
    size_t trickle_bytes[2]; /* that wait to go up and down; 0 if they are to be counted */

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
