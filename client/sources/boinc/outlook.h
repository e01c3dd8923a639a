/* The projects, their tasks and the devices as they are now, in the form that forecast.h and fetch.h take.
 * Cards are in the order of devices_all(), and projects in that of client->projects. A task's owner is its
 * struct boinc_task. */
#pragma once

#include "client/sources/boinc/internal.h"

/* What the queue shows of one project. */
struct outlook_project {
    bool *cards, *picky;
    int places[BOINC_RESOURCES];    /* on the cards that are open to it */
    int put_off[BOINC_RESOURCES];   /* its tasks that cannot start for some time */
    bool unsuited[BOINC_RESOURCES]; /* a card is closed to it, since too many of its tasks do not suit that
                                       card */
    bool has_suspended;
    int unfinished, uploading, to_report;
    int succeeded;            /* those of the last two that are worth credit */
    int undelivered;          /* those of the uploading whose outcome is not yet durable */
    double report_deadline_s; /* the nearest, of those to report */
    double report_age_s;      /* the longest that one has waited */
    bool report_at_once;      /* the server has asked for that */
};

struct outlook {
    struct forecast forecast;
    double *weights;
    struct fetch_project *fetch; /* all but `blocked` and `wait_s` is set */
    struct outlook_project *projects;
    GPtrArray *owned;
};

/* The forecast has been run. `buffer_s` is how much work a card should have queued. */
void outlook_build(struct outlook *outlook, const struct boinc_client *client, double buffer_s,
                   double availability);
void outlook_clear(struct outlook *outlook);
