/* A candidate's picture: its profile, its phase against time, and its significance against DM. */
#pragma once

#include "workunits/astronomy/fold.h"
#include "workunits/astronomy/sift.h"

/* An SVG element, which is also a whole file. `fold` is NULL if the series is not at hand. The caller frees
 * it. */
char *plot_signal(unsigned rank, const struct signal *signal, const struct fold *fold,
                  const GPtrArray *trials);

/* Any bytes, as text for SVG or HTML. The caller frees it. */
char *plot_escape(const char *text);
