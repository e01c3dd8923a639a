/* Times one back end on one device. */
#pragma once

#include <jansson.h>

#include "backends/backend.h"

struct measurement {
    const struct backend *backend;
    const struct device_info *info;
    const char *cache_dir;
    double padding; /* the padded length over the series' own */
    double seconds; /* for each timing, roughly */
    bool brief;     /* leave out the stages, the copy, and spinning */
};

/* The figures for one padded length, as docs/commands.md lists them; or NULL. */
json_t *measure_length(const struct measurement *measurement, uint32_t padded, GError **error);
