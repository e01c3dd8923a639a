/* All that lies around the daemon, played in memory: its threads, its store, its children, servers and tools.
 * So the fuzzer drives the real handlers, yet nothing is run and no address in an input is ever reached. */
#pragma once

#include "client/core/services.h"
#include "tests/fuzz/fuzz.h"

enum world_request { WORLD_PAGE, WORLD_SCHEDULER, WORLD_DOWNLOAD, WORLD_UPLOAD, WORLD_MANAGER };

/* `listing` is what each probe of the devices prints. */
void world_open(const char *listing);

/* Runs the loop until nothing is due. */
void world_settle(const struct services *services);

/* Each answers the oldest request of its kind, if there is one. */
void world_answer(enum world_request kind, const struct part *part);
void world_answer_as_stock_client(const struct part *part);

/* Sends a line from the newest child that has this word on its command line. For none, it exits. */
void world_speak_as(const char *word, const struct part *part);

/* A new connection to GUI RPC, which the caller closes. */
int world_connect(void);

/* The same to the API's port. */
int world_connect_http(void);

/* Fails every request that waits. */
void world_hang_up(const struct services *services);
