/* Every way of running a task. */
#include "client/core/runner.h"
#include "client/runners/slot/slots.h"
#include "client/runners/worker/workers.h"

const struct runner *const runners_table[] = {
    &workers_runner,
    &slots_runner,
    NULL,
};
