/* A connection to a BOINC client's GUI RPC, made when first needed and again after a failure. It never
 * authenticates, so the client would refuse any call that changes something. */
#pragma once

#include "client/xml/reader.h"

struct event_base;
struct link;

/* `reply` is borrowed, and NULL when `problem` says what went wrong. The callback may call again. */
typedef void link_fn(const struct xml *reply, const char *problem, void *data);

struct link *link_create(struct event_base *base, void *data);
void link_destroy(struct link *link);

/* One call at a time. `done` is called once, from the loop. */
void link_call(struct link *link, const char *address, const char *call, link_fn *done);

/* Hangs up, and forgets a pending call. */
void link_close(struct link *link);
