/* What --times writes: one object with the fields of `pulsard report --json`. */
#pragma once

#include "workunits/workunit.h"

/* It owns nothing. What is not known is NULL. */
struct record {
    const char *state, *error, *backend, *method;
    const struct device_info *device;
    struct times times;
};

/* Tells beforehand whether the file of --times can be written. */
bool record_check(const struct options *options, GError **error);
/* Succeeds at once without --times. */
bool record_write(const struct record *record, const struct options *options, GError **error);
