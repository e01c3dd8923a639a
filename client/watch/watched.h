/* One task of a stock client, from when it is first seen running until its record is written. It is not in
 * the queue, and has a row of its own in the store. */
#pragma once

#include "client/core/services.h"
#include "client/core/task.h"
#include "client/xml/reader.h"

struct watched;

/* The key of a <result> or <old_result>. The caller frees it. */
char *watched_key(const struct xml *result);

/* From elements of the client's state. `workunit` may be NULL. */
struct watched *watched_create(struct services *services, const struct xml *project,
                               const struct xml *workunit, const struct xml *result);

/* From a stored row; NULL if that is damaged. */
struct watched *watched_load(struct services *services, const char *key, const json_t *stored);

/* Stores it first, unless it has been recorded. */
void watched_destroy(struct watched *watched);

/* Takes what the client says of it now: its <result>, or NULL if that is not among the active ones. */
void watched_update(struct watched *watched, const struct xml *result);

/* Takes the latest reading of the sensors. */
void watched_measure(struct watched *watched);

bool watched_is_running(const struct watched *watched);

/* Whether a <result> has come to its end. */
bool watched_is_over(const struct xml *result);

/* Takes a last reading and writes the record, from its ended <result> or its <old_result>, or NULL if the
 * client has forgotten it. Later calls do nothing. */
void watched_end(struct watched *watched, const struct xml *result);
bool watched_is_ending(const struct watched *watched);
bool watched_is_recorded(const struct watched *watched);

/* The object that `status` shows. */
json_t *watched_describe(const struct watched *watched);
