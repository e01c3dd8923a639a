/* The checkpoint format, which docs/search.md describes. It holds nothing that depends on the back end. */
#pragma once

#include "common/times.h"
#include "workunits/results/toplist.h"

/* Raise the databases' version with it. An older daemon then refuses the whole state, where it would
 * otherwise fail the task and remove its checkpoint. */
#define CHECKPOINT_VERSION 1
#define CHECKPOINT_SIZE_LIMIT ((size_t)1 << 20)

struct checkpoint {
    uint32_t done; /* leading templates */
    struct times times;
    uint32_t hit_count;
    struct hit hits[BACKEND_LEVELS * TOPLIST_SIZE];
};

enum checkpoint_verdict { CHECKPOINT_GOOD, CHECKPOINT_DAMAGED, CHECKPOINT_FOREIGN, CHECKPOINT_NEWER };

/* `inputs` is a JSON value that differs whenever the result could; `name` is only for people. */
GBytes *checkpoint_encode(const struct checkpoint *checkpoint, const json_t *inputs, const char *name);

/* *checkpoint means something only if the verdict is good. The caller checks its hits against the search. */
enum checkpoint_verdict checkpoint_decode(struct checkpoint *checkpoint, GBytes *bytes, const json_t *inputs);
