/* Waits that give the core back. They sleep for as long as the work must take, and the program's own call
 * then finishes the wait, so its result is always the driver's. */
#pragma once

#include "preload/hooks.h"
#include "preload/lanes.h"

/* Makes a call that waits for a lane, which may be NULL; or for all lanes of an API. */
uintptr_t waits_for_lane(const struct call *call, struct lane *lane);
uintptr_t waits_for_all(const struct call *call, const struct lanes_api *api);

/* Notes that an event of the program's follows a lane's present work, and sleeps until one has passed. */
void waits_note_event(void *event, const struct lane *lane);
void waits_for_event(const struct lanes_api *api, void *event);
