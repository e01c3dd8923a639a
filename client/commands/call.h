/* A command's way to the API: the daemon's socket or, if none runs, the state itself under its lock. */
#pragma once

#include <jansson.h>

#include "client/commands/command.h"

/* `body` is NULL or an object, whose reference is taken; a GET's members are strings. The caller owns the
 * reply. A refusal that may pass, as while the disk is full, is ERROR_STORAGE. */
json_t *call_api(const struct invocation *invocation, const char *method, const char *path, json_t *body,
                 GError **error);

/* Whether a daemon listens just now. */
bool call_finds_daemon(const struct invocation *invocation);

/* Which records call_records() visits. It moves `after` on, so that the next call finds only newer ones. */
struct call_range {
    json_int_t after, first_id, last_id;
};

#define CALL_ALL_RECORDS ((struct call_range){0, 0, G_MAXINT64})

/* The counts of the submitted tasks with those ids that are open, done and failed. The caller owns them. */
json_t *call_outcomes(const struct invocation *invocation, const struct call_range *range, GError **error);

/* Visits the records of ended tasks, in the order of their ending. */
bool call_records(const struct invocation *invocation, struct call_range *range,
                  void (*visit)(json_t *record, void *data), void *data, GError **error);
