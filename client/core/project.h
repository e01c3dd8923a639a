/* Somewhere that tasks come from: the local queue, or one BOINC project. The queue owns every project. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#define PROJECT_LOCAL "local"

struct project {
    char *url;           /* its key: the master URL, or PROJECT_LOCAL */
    char *name;          /* for people and reports; the URL until its source knows better (g_malloc) */
    char *kind;          /* names its source */
    json_t *source_data; /* an object that belongs to the source; stored, never shown, so it may hold keys */
    bool suspended;      /* none of its tasks runs; see queue_suspend_project() */

    /* Not stored. */
    double priority;             /* its source's: the higher, the further it is below its share */
    const struct source *source; /* NULL until opened */
    void *source_state;          /* what source->open returned */
};
