/* What the daemon serves beside the JSON API: the dashboard, whose files are in the program, and /metrics. */
#pragma once

#include "client/core/api.h"

struct evhttp_request;

/* Answers a GET, now or later. False, having done nothing, if the path is not one of these. */
bool pages_serve(struct services *services, struct evhttp_request *request);

/* Tells where the dashboard is really being served: a port that the settings name may be another program's.
 */
void pages_route_address(struct api_request *request);
