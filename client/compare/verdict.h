/* Is one group faster than another? In figures and in sentences. */
#pragma once

#include "client/compare/groups.h"

struct contest {
    const struct sets *sets;
    const struct set *set;
    const struct group *group, *baseline;
    enum grouping by;
    double margin;              /* a difference under this part is of no account */
    double rate, baseline_rate; /* the card's tasks of this set an hour */
};

/* An entry of `verdicts`, as docs/gpu-time.md describes it. */
json_t *verdict_give(const struct contest *contest);
