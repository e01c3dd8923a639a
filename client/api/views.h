/* The routes that show things. */
#pragma once

#include "client/core/api.h"

void views_route_status(struct api_request *request);
void views_route_devices(struct api_request *request);
void views_route_report(struct api_request *request);
void views_route_outcomes(struct api_request *request);
