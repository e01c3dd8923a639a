/* A limit on an HTTP server's open connections, which libevent 2.1 lacks. Without one, callers could use up
 * the descriptors that tasks and the store need. A newcomer displaces the oldest. */
#pragma once

#include <event2/http.h>

struct connections;

struct connections *connections_limit(struct event_base *base, struct evhttp *http, unsigned limit);

/* Call it before the server is freed. */
void connections_destroy(struct connections *connections);
