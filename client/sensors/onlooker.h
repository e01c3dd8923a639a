/* Follows one command that runs with the library, with no daemon. The library cannot see programs that lack
 * it, so this also takes the driver's samples: to find such strangers, and to fall back on. */
#pragma once

#include <jansson.h>

#include "client/sensors/ledger.h"
#include "common/times.h"

struct event_base;
struct onlooker;

/* `root` is the command's process. The ledger must outlive it. */
struct onlooker *onlooker_start(struct event_base *base, struct ledger *ledger, pid_t root);

struct onlooker_result {
    struct times times; /* without cpu_s and energy_j */
    struct ledger_sum sum;
    const char *note;   /* why the library's figure is missing, unused or less sure; or NULL */
    json_t *conditions; /* as in conditions.h, or NULL; the caller owns it */
};

/* Once the command has ended. It runs the loop for a last reading, and frees the onlooker. */
struct onlooker_result onlooker_finish(struct onlooker *onlooker, double elapsed_s);
