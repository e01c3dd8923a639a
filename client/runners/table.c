#include "client/runners/runner.h"
#include "client/runners/workers.h"

const struct runner *const runners_table[] = {
    &workers_runner,
    NULL,
};
