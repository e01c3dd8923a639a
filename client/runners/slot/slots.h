/* The runner of projects' own applications. Each task gets a keeper: see client/keeper/keeper.h. */
#pragma once

#include "client/core/runner.h"

extern const struct runner slots_runner;
