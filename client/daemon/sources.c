/* Every kind of project that gives tasks. */
#include "client/core/source.h"
#include "client/sources/boinc/boinc.h"
#include "client/sources/local/local.h"

const struct source *const sources_table[] = {
    &local_source,
    &boinc_source,
    NULL,
};
