/* A task, from its arrival until its source has delivered the result. Anyone on the loop may read the fields.
 * The queue owns every task added to it, and alone changes `id`, `phase` and `outcome`. Strings are
 * g_malloc'ed. Across a callback keep the id, not the pointer, unless you are the source, which alone retires
 * a task. */
#pragma once

#include "client/core/project.h"
#include "common/times.h"

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum task_phase {
    TASK_FETCHING,  /* its source is still getting the inputs */
    TASK_READY,     /* it waits for a device */
    TASK_PREPARED,  /* a runner is reading it, or has, ahead of its start */
    TASK_RUNNING,   /* it has a place on a device */
    TASK_STOPPING,  /* told to checkpoint and leave */
    TASK_FINISHING, /* its place is free, and its result is being written */
    TASK_ENDED,     /* it has an outcome, which its source is delivering */
    TASK_PHASES,
};

enum task_outcome { TASK_OPEN, TASK_DONE, TASK_FAILED, TASK_ABORTED };

/* The library of preload/ in a project's application. It is active while it sees and times the launches. */
enum task_library { TASK_LIBRARY_NONE, TASK_LIBRARY_LOADED, TASK_LIBRARY_ACTIVE };

/* The runner for our own search. */
#define TASK_RUNNER_WORKER "worker"

struct task {
    int64_t id; /* never reused */
    struct project *project;
    enum task_phase phase;

    /* Set by the source. Once the task is ready, only source_data may change. */
    char *name;
    char *app;
    char *app_version;
    char *runner;        /* TASK_RUNNER_WORKER unless changed */
    char *dir;           /* absolute; names in `args` are relative to it. The source makes and removes it */
    char **args;         /* the application's flags, without the program's name */
    double deadline;     /* Unix time, or 0 for none */
    double memory_bytes; /* device memory needed, or 0 if unknown */
    char *source_data;   /* see task_source_data() */

    /* Set as it runs. */
    double received, started, ended; /* Unix times, or 0 */
    double fraction;                 /* 0 to 1 */
    double work;                     /* templates times padded length, or 0 if unknown */
    struct times times;              /* over all stints, the present one included */
    double sharer_seconds;           /* the number of tasks on its device, integrated over... */
    double shared_span_s;            /* ...this much running time */
    json_t *shared_with;             /* NULL, or an array of {app, app_version} */
    char *device_id, *device_name, *driver, *backend, *sync; /* of the latest stint; NULL before the first */
    int crashes;   /* how often its process died while it ran alone, since it last made progress */
    bool alone;    /* it runs singly until it has made progress: see task_suspect() */
    json_t *extra; /* NULL, or further fields for its record: see task_set_extra() */

    bool suspended; /* by the user; see queue_suspend() */

    enum task_outcome outcome;
    char *error;   /* unless done */
    int exit_code; /* the application's */

    /* Not stored. */
    bool at_risk;          /* its source's forecast: it must run before others to meet its deadline */
    double remaining_s;    /* likewise: the time of a whole device that it still needs, or 0 if unknown */
    struct device *device; /* from TASK_PREPARED to TASK_FINISHING, else NULL */
    double not_before;     /* clock_now() before which it is not started; see queue_defer() */
    const char *deferral;  /* why, as a phrase that lives for ever */
    double shared_at;      /* clock_now() up to which sharing is counted; 0 unless it is using its device */
    double first_fraction; /* its fraction when the present stint began */
    char *abort_reason;    /* it is to be aborted when its runner lets go */
    struct times earlier;  /* the sum of the stints before the present one */
    double saved_at;       /* clock_now() when it was last stored */
    double gpu_share;      /* the part of its device that it takes, while it is on one */
    double cpus;           /* the cores reserved for it, likewise */
    double safe_at;        /* clock_now() when it last had nothing to lose by a stop */
    char *waiting;         /* the scheduler's reason for not starting it, or NULL */
    bool has_failed;       /* its application has, on a sound card */
    bool renew;            /* its application is to start from the beginning, in an empty slot */
    bool untraced;         /* its application is confined, but has no tracer */
    enum task_library library;
    double cores_used;     /* lately, while the library is active; otherwise 0 */
    double resident_bytes; /* the host's memory that its application last held, or 0 */
    GSequenceIter *place;  /* the queue's */
};

/* A task in TASK_FETCHING that no queue knows yet. */
struct task *task_create(struct project *project, const char *name, const char *app, const char *app_version);
void task_destroy(struct task *task);

const char *task_phase_name(enum task_phase phase);

/* An object that belongs to the source; stored, never shown. It is kept as text, in a tenth of the memory.
 * The first takes the reference; the second gives one, or NULL. */
void task_set_source_data(struct task *task, json_t *object);
json_t *task_source_data(const struct task *task);

/* Adds a field to its record, taking the reference. Any module may. */
void task_set_extra(struct task *task, const char *key, json_t *value);

/* The same, but NULL or null takes the field out. */
void task_set_optional(struct task *task, const char *key, json_t *value);

/* The mean number of tasks on its device, itself included; or `otherwise` if that is not known yet. */
double task_sharers(const struct task *task, double otherwise);

/* The object that `report` and `status` show. */
json_t *task_record(const struct task *task);

/* The stored form. A task that was on a device comes back as ready. */
json_t *task_to_json(const struct task *task);
struct task *task_from_json(struct project *project, const json_t *object);

/* It was there when a process died. Tasks of our search share theirs, and so are told apart by running
 * alone. A project's application has its own, and goes on beside the others. */
void task_suspect(struct task *task);

/* Where its runner keeps its checkpoint. The caller frees it. */
char *task_checkpoint_path(const struct task *task, const char *state_dir);
