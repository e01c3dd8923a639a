/* "Which is faster?", from the records of ended tasks. docs/gpu-time.md describes the answer. */
#pragma once

#include "client/compare/groups.h"
#include "client/core/api.h"

struct comparison_request {
    enum grouping by;
    double margin;       /* 0.02 for 2 % */
    const char *project; /* a name or URL, or NULL for all */
    const char *app;     /* or NULL */
};

/* `records` is an array as `report` prints it. A pure function, for any thread. */
json_t *compare_records(const json_t *records, const struct comparison_request *request);

void compare_route(struct api_request *request);
