/* The runner of projects' own applications. Each task gets a keeper: see client/slot/keeper.h. */
#pragma once

#include "client/runners/runner.h"

extern const struct runner slots_runner;
