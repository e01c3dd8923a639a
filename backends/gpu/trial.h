/* Tries the very kernels of one shape, at its full size, against the host's arithmetic. A compiler may get
 * one variant wrong and all others right, and a search that finds nothing leaves nothing to recheck. */
#pragma once

#include "backends/gpu/script.h"

/* Takes an empty script of a job that has no data yet, whose workspace nobody else uses, and overwrites all
 * their buffers. It runs outside the turns. Wrong numbers are ERROR_DEVICE, with BACKEND_WRONG in the text.
 */
bool trial_run(struct script script, GError **error);
