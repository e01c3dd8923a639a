/* The API for settings and for pausing. */
#pragma once

#include "client/core/api.h"

void policy_route_config(struct api_request *request);
void policy_route_set(struct api_request *request);
void policy_route_pause(struct api_request *request);
void policy_route_drain(struct api_request *request);
void policy_route_resume(struct api_request *request);
