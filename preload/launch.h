/* What happens around each launch, and in the thread that keeps things up while the program makes no calls.
 */
#pragma once

#include "preload/hooks.h"
#include "preload/lanes.h"

/* Joins the board and starts the thread, unless that is done. The thread calls `visit`, if one is ever given,
 * with true before it calls the driver and with false after. Returns false after stepping aside. */
bool launch_start(const struct shared_card *card, void (*visit)(bool entering));

/* Makes the program's call, when it may be made, and returns its result. With `last`, the handler does no
 * more than return that, and the call may be left for when it has. */
uintptr_t launch_run(const struct call *call, struct lane *lane, struct kind *kind,
                     struct prerequisites after, bool last);
