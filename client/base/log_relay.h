/* Stands between the log and everything that writes to it, so that neither the daemon nor a child waits for a
 * reader, or dies for want of one. Lines that cannot be kept are dropped, and the log later says how many. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Call once, before other threads start. It lasts until the exit, which waits briefly for the last lines. */
bool log_relay_start(GError **error);

/* Where children are to write, or -1 if there is no relay. */
int log_relay_descriptor(void);
