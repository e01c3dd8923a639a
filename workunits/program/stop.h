/* SIGTERM, SIGINT and SIGHUP, which all ask the search to stop. */
#pragma once

#include <stdbool.h>

/* From now on such a signal ends the process at once, with this code: there is nothing to save yet. */
void stop_install(int exit_code);

/* From now on the first signal is only noted. A second one still ends the process. */
void stop_defer(void);

bool stop_is_requested(void);
