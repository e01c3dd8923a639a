/* The two modes in which the daemon runs pulsard-search; see docs/worker-protocol.md. Each returns the exit
 * code. */
#pragma once

#include "workunits/options/options.h"

int worker_main(const struct options *options);
int listing_main(const struct options *options);
