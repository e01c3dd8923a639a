/* Looks ahead at the queue: when each card runs dry, and which deadlines are in danger. A pure function.
 * Times are seconds from now. */
#pragma once

#include <stdbool.h>

#include "client/boinc/records.h"

struct forecast_card {
    enum boinc_resource resource;
    int places; /* how many tasks it holds at once; 0 if it is paused, failed or gone */

    double busy_s; /* out: how long the queue keeps it busy */
    int tasks;     /* out: how many of the queue's tasks it gets */
};

/* Tasks of one project and application version, which are alike in where and how fast they run. */
struct forecast_kind {
    int project;
    int cap;             /* the most that may run at once on the host, or 0 */
    const double *ratio; /* for each card: its seconds for a second of `amount`, or 0 where they cannot run */

    double capped_s; /* out: if it has a cap, how long it is until one more could start */
    double queued_s; /* out: the device time that its tasks need */
};

enum forecast_verdict {
    FORECAST_SAFE,
    FORECAST_AT_RISK, /* it must run before tasks that are safe */
    FORECAST_OVERDUE, /* its deadline has passed, and it has not started */
};

struct forecast_task {
    int kind;
    int card;      /* the one that it is on, and then `amount` is in that card's seconds; or -1 */
    double amount; /* what is left of it */
    double deadline_s;
    bool started;
    void *owner; /* the caller's */

    double start_s;     /* out: until it starts; INFINITY if no card will take it */
    double remaining_s; /* out: on the card that it is likely to get; NAN if there is none */
    enum forecast_verdict verdict;
};

struct forecast {
    struct forecast_card *cards;
    struct forecast_kind *kinds;
    struct forecast_task *tasks; /* sorted by deadline afterwards */
    int card_count, kind_count, task_count;
    double off_share; /* the part of all time in which the host does not compute; under 1 */
};

void forecast_run(struct forecast *forecast);
