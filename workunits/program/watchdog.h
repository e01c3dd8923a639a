/* A limit on calls into a driver that nothing can interrupt, and that show no progress. */
#pragma once

/* Unless watchdog_end() comes within `seconds` of running, the process logs that `what` has not ended, and
 * exits with the code. One at a time. */
void watchdog_begin(const char *what, double seconds, int exit_code);
void watchdog_end(void);
