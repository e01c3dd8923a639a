/* The commands `pause`, `drain` and `resume`. */
#pragma once

#include <jansson.h>

/* The lines of `status` on run modes, conditions, places left free, and the automatic count. */
void pause_print_status(const json_t *status);
