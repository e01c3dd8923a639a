/* A device's clock runs on while it serves another process, so probes need the card for themselves. A window
 * is a short time in which this process probes, and the others launch nothing. */
#pragma once

#include "preload/board.h"

enum windows_advice {
    WINDOWS_RUN,
    WINDOWS_PROBE,
    WINDOWS_DRAIN, /* our own queues must be empty first */
    WINDOWS_YIELD, /* the window is another's */
};

/* What the next span should be. Opens a window if one is due. */
enum windows_advice windows_advise(const struct board_view *view, nanoseconds now);

/* Closes our window if it is over. Returns whether it is still open. */
bool windows_tend(const struct board_view *view, nanoseconds now);

/* Counts time spent in yielding. A process yields only so much, whatever the others ask. */
void windows_yielded(nanoseconds length);
