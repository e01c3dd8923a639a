/* The checkpoint format, which docs/search.md describes. It holds nothing that depends on the back end. */
#pragma once

#include "common/times.h"
#include "workunits/results/findings.h"

/* Raise the databases' version with it. An older daemon then refuses the whole state, where it would
 * otherwise fail the task and remove its checkpoint. */
#define CHECKPOINT_VERSION 2
#define CHECKPOINT_SIZE_LIMIT ((size_t)1 << 20)

struct checkpoint {
    uint32_t done; /* leading templates */
    struct times times;
    bool wide; /* its lists go beyond TOPLIST_SIZE for notable sums */
    bool distrusts_screen;
    uint32_t hit_count, removed_count;
    struct hit hits[BACKEND_LEVELS * TOPLIST_LIMIT], removed[FINDINGS_REMOVED_LIMIT];
};

enum checkpoint_verdict { CHECKPOINT_GOOD, CHECKPOINT_DAMAGED, CHECKPOINT_FOREIGN, CHECKPOINT_NEWER };

/* `inputs` is a JSON value that differs whenever the result could; `name` is only for people. It takes the
 * oldest version that can hold the checkpoint. */
GBytes *checkpoint_encode(const struct checkpoint *checkpoint, const json_t *inputs, const char *name);

/* *checkpoint means something only if the verdict is good. The caller checks its hits against the search. */
enum checkpoint_verdict checkpoint_decode(struct checkpoint *checkpoint, GBytes *bytes, const json_t *inputs);

/* That member alone; false if the checkpoint is damaged. */
bool checkpoint_distrusts_screen(GBytes *bytes);
