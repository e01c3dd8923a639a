/* The API for settings and for pausing, and their part of the status. */
#pragma once

#include "client/core/api.h"

void policy_route_config(struct api_request *request);
void policy_route_set(struct api_request *request);
void policy_route_pause(struct api_request *request);
void policy_route_drain(struct api_request *request);
void policy_route_resume(struct api_request *request);

/* Adds to a status that has its `devices` already. */
void policy_describe(const struct services *services, json_t *status);
