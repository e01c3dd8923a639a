/* When the network is left alone: by the owner's order, outside network_hours, and past transfer_limit_mb. No
 * contact starts then, and transfers stop. Orders and counts outlast a restart. */
#pragma once

#include "client/core/api.h"

enum network_cause { NETWORK_OPEN, NETWORK_ORDERED_OFF, NETWORK_OUTSIDE_HOURS, NETWORK_LIMIT_REACHED };

enum network_cause network_cause(const struct services *services);

/* The cause in a string that lives for ever, or NULL if the network is open. */
const char *network_obstacle(const struct services *services);

/* 0 if the network is open. Otherwise the wait before it may be, which is INFINITY if it has no end. */
double network_off_s(const struct services *services);

/* How much longer an order lasts to use it whatever the settings say: 0 if there is none, or INFINITY. */
double network_forced_s(const struct services *services);

/* Counts bytes of a download or an upload against transfer_limit_mb, if that is set. */
void network_count(struct services *services, double bytes);

void network_route(struct api_request *request);
