/* A task of the stock BOINC client has no starter that makes its ledger, so it makes its own. Nothing is done
 * before a process first turns to CUDA or OpenCL. These need no lock. */
#pragma once

#include "preload/shared.h"

/* NULL unless the environment names a folder for it, and the process belongs to a task. Call it once. */
struct shared_ledger *stock_ledger(void);

/* The path of the board that the client's tasks share; NULL unless the first has returned a ledger. */
const char *stock_board(void);
