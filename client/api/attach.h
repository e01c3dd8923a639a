/* Adds a BOINC project, or changes how one is attached. */
#pragma once

#include "client/core/api.h"

void attach_route(struct api_request *request);
