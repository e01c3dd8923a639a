/* The runner for our own search: a worker for each device. */
#pragma once

#include "client/core/runner.h"

extern const struct runner workers_runner;
