/* The owner's order to leave the network alone: no contact or transfer starts, though those under way go on.
 * It outlasts a restart. */
#pragma once

#include "client/core/api.h"

/* How much longer the order lasts: 0 if there is none, and INFINITY if it has no end. */
double network_off_s(const struct services *services);

void network_route(struct api_request *request);
