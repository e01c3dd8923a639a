#include "client/runners/runner.h"
#include "client/runners/slots.h"
#include "client/runners/workers.h"

const struct runner *const runners_table[] = {
    &workers_runner,
    &slots_runner,
    NULL,
};
