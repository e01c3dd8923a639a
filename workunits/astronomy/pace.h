/* How long a search would take on this machine. */
#pragma once

#include "workunits/input/series.h"
#include "workunits/options/options.h"

struct pace {
    double setup_s, template_s;
    char device[200];
};

/* Searches noise of the series' length for about a second, on the device that the options choose, with the
 * given orbits over and over. The series needs no samples. */
bool pace_measure(struct pace *pace, const struct series *series, const struct options *options,
                  const GArray *templates, GError **error);
