/* The table of signals, for a terminal, a spreadsheet, a script or a page. */
#pragma once

#include "workunits/astronomy/sift.h"

enum ranking_style { RANKING_TEXT, RANKING_CSV, RANKING_JSON, RANKING_HTML };

/* The first `count` of the signals, or all if they are fewer. The caller frees it. */
GString *ranking_format(const GArray *signals, unsigned count, enum ranking_style style);
