/* A limit on calls into a driver that nothing can interrupt, and that show no progress. */
#pragma once

/* Unless patience_end() comes within `seconds` of running, the process logs that `what` has not ended, and
 * exits with the code. One at a time. */
void patience_begin(const char *what, double seconds, int exit_code);
void patience_end(void);
