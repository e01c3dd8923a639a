/* Keeps a command line from destroying its own files. */
#pragma once

#include "workunits/options/options.h"

/* Fails with ERROR_VALUE if a file that the search writes, its temporary file or a checkpoint's predecessor
 * is also another of the command line's files, in any pair. Names are taken as in workunit_load(). */
bool overlap_check(const struct options *options, const char *dir, GError **error);
