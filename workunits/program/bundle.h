/* Runs a command line's pairs of input and output in order, on a device of this process's own. */
#pragma once

#include "workunits/program/frontend.h"

enum bundle_end { BUNDLE_DONE, BUNDLE_STOPPED, BUNDLE_FAILED };

/* Writes results, checkpoints and the record of times. Falling back to another back end replaces the process,
 * using `argv`. Sets *error only for BUNDLE_FAILED. The process must exit afterwards. */
enum bundle_end bundle_run(const struct options *options, char *const *argv, struct frontend *frontend,
                           GError **error);

/* The exit code for an error of bundle_run. */
int bundle_exit_code(const struct options *options, const GError *error);
