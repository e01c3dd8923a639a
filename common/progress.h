/* A progress bar on standard error, if that is a terminal. */
#pragma once

#include <stdbool.h>

/* Starts as zeros. */
struct progress {
    bool drawn;
    double first_fraction, first_time; /* the earliest progress seen, from which the rest is estimated */
};

/* `label`, which may be NULL, follows the percentage. */
void progress_draw(struct progress *progress, double fraction, const char *label);

/* Call it before anything else is printed. */
void progress_erase(struct progress *progress);
