/* Decides whom to ask for how much work. A pure function of a forecast. Times are seconds from now. */
#pragma once

#include "client/sources/boinc/forecast.h"

enum fetch_reason {
    FETCH_ASK,       /* contact the project now */
    FETCH_TOP_UP,    /* ask if it is contacted anyway */
    FETCH_NO_DEVICE, /* no usable device of this kind is open to the project */
    FETCH_BLOCKED,   /* the caller said so */
    FETCH_FULL,      /* its devices have their buffer */
    FETCH_CAPPED,    /* an application with a cap on running tasks has its buffer */
    FETCH_BACKUP,    /* its share is 0, and no device is idle */
    FETCH_OUTRANKED, /* another project is further below its share */
};

struct fetch_wish {
    enum fetch_reason reason;
    double seconds;  /* of a whole device; 0 unless it is to ask or top up */
    int free_places; /* that no task is there to fill */
    double delay_s;  /* until new work could start */
    int rival;       /* the project that outranks it */
};

struct fetch_project {
    double share;
    double usage;      /* see fetch_decay() */
    const bool *cards; /* for each card: whether the project may use it */
    int cap;           /* the tightest cap on running tasks among its applications, or 0 */
    double wait_s;     /* until its server may be contacted */
    bool blocked[BOINC_RESOURCES];
    const bool *picky; /* NULL, or for each card: it cannot run some of the project's waiting tasks */

    double priority; /* out: -1 when it has had just its share, and higher when it has had less */
    struct fetch_wish wishes[BOINC_RESOURCES];
};

/* Work is asked for when a card has less than `low_s` queued, and fills it to `high_s`. `weights` are the
 * cards' speeds, in the unit by which usage is counted. */
struct fetch_policy {
    double low_s, high_s;
    const double *weights;
};

void fetch_decide(const struct forecast *forecast, const struct fetch_policy *policy,
                  struct fetch_project *projects, int project_count);

/* A project's usage is its device seconds times their weights, fading with a half-life of ten days. */
double fetch_decay(double usage, double elapsed_s);
