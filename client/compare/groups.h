/* Ended tasks, sorted into sets whose work can be compared, and each set into groups. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

#include "client/compare/interval.h"

enum grouping { BY_VERSION, BY_BACKEND, BY_SYNC, BY_DEVICE, BY_DRIVER, BY_NEIGHBOURS, GROUPINGS };

/* As users write them; ends with NULL. */
extern const char *const groups_names[GROUPINGS + 1];

/* A task that is done. Its text belongs to its record, or to the sets. */
struct run {
    const json_t *record;
    const char *traits[GROUPINGS];
    const char *device_id;
    double size; /* its work, in typical tasks of its set */
    double elapsed_s, ended;
};

struct group {
    const char *name;
    const char *phrase; /* its name as the subject of a sentence */
    GPtrArray *runs;
    struct sample gpu, elapsed, energy, cpu; /* for a typical task */
    struct sample share, waiting;            /* gpu_s and wait_s as parts of elapsed_s */
    struct sample sharers, clock, memory_clock, throttled;
    struct sample kernels, gaps; /* from the profiles, for a typical task */
    double bias;                 /* the part of its GPU time that may be wrong in all its tasks alike */
    double probed;               /* the part of its measured tasks that the library timed */
};

/* One application's tasks on one card (on all, if grouped by device), with one measure of work. */
struct set {
    const char *project, *project_url, *app;
    const char *device, *device_id; /* NULL if grouped by device */
    const char *unit;               /* "work", "fpops_est" or "family" */
    const char *family;             /* or NULL */
    double typical_work;            /* the median, in that unit */
    GPtrArray *runs;
    GPtrArray *groups; /* versions and drivers in their order; the others as they first appeared */
};

struct sets {
    GPtrArray *all;
    GPtrArray *runs;
    GStringChunk *text;
    GHashTable *cards; /* id -> name */
};

/* `records` is an array as `report` prints it, oldest first, and must outlive the sets. */
struct sets *groups_make(const json_t *records, enum grouping by);
void groups_free(struct sets *sets);

/* The value of a trait that all of a group's tasks share, or NULL. */
const char *groups_common_trait(const struct group *group, enum grouping trait);

/* What the costliest kernels took in a typical task of the group, by name. The caller owns the object. */
json_t *groups_kernels(const struct group *group);

/* Whether the task shared its card with that version of that application. */
bool groups_ran_beside(const struct run *run, const char *app, const char *version);

/* The start of a task's name, up to its first separator and less its last digits. The caller frees it. */
char *groups_family(const char *task);

/* By what part the probes' own error may shift a ratio of two groups' GPU times. It is 0 if both ran like
 * kernels on one card, and so err alike. */
double groups_unshared_error(const struct group *group, const struct group *other);
