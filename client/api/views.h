/* The routes that show things. */
#pragma once

#include "client/core/api.h"

/* The status of the queue and the devices, to which the modules add. The caller owns it. */
json_t *views_status(const struct services *services);

void views_route_devices(struct api_request *request);
void views_route_tasks(struct api_request *request);
void views_route_report(struct api_request *request);
void views_route_outcomes(struct api_request *request);
