/* One task's stay in a worker, from `prepare` to `ended`. These belong to the worker's main thread, which
 * never waits for a disk or a driver: a stint does such chores on a pool of threads. */
#pragma once

#include "workunits/engine/channel.h"
#include "workunits/engine/search.h"
#include "workunits/worker/cpu_time.h"

/* What the stints of a worker share. */
struct workshop {
    struct engine *engine;
    struct channel *channel;
    struct ledger *ledger;
    GThreadPool *chores; /* runs stint_do_chore */
    GSource *review;     /* made ready, from any thread, when stint_advance has something to do */
    double checkpoint_s;
    char *failure; /* why the device failed, once it has */
};

struct stint;

/* Starts on a `prepare` message. */
struct stint *stint_new(struct workshop *workshop, const json_t *message);

/* Whether it has this id, and has not ended. */
bool stint_is(const struct stint *stint, const json_t *id);

/* These only take note; stint_advance acts. */
void stint_run(struct stint *stint, const json_t *message);
void stint_stop(struct stint *stint);

/* Reads its task's state. Call it for every stint, and then stint_advance. */
void stint_observe(struct stint *stint);

/* Does whatever is due. Returns when it next has something to do unprompted, or INFINITY. */
double stint_advance(struct stint *stint, double now);

/* It has said `ended`; and it has let go of everything too, so that it may be freed. */
bool stint_has_ended(const struct stint *stint);
bool stint_is_spent(const struct stint *stint);
void stint_free(struct stint *stint);

void stint_do_chore(void *data, void *unused);
