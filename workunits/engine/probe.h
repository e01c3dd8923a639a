/* Asks a driver something in a child process with a time limit, since drivers crash and hang. The caller must
 * have one thread, and no driver loaded. */
#pragma once

#include "backends/backend.h"

#define PROBE_DEVICE_LIMIT 256

struct probe_answer {
    char failure[512]; /* or empty */
    uint32_t count;
    struct device_info devices[PROBE_DEVICE_LIMIT];
};

struct probe;

/* Calls `ask` in a child. Several probes may run at once. PULSARD_PROBE_SECONDS overrides the limit. */
struct probe *probe_start(bool (*ask)(const void *question, struct probe_answer *answer, GError **error),
                          const void *question, double limit_s);

/* Waits for it. A crash, or passing the limit, is a failure in the answer, which the probe owns. */
const struct probe_answer *probe_wait(struct probe *probe);

void probe_free(struct probe *probe);
