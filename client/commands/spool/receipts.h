/* A user's own record of the batches that the spool holds for them. Only a receipt says where results go, so
 * that a daemon cannot make a user write anywhere else. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

struct receipts;

/* Waits for this user's other commands to close theirs. */
struct receipts *receipts_open(const char *state_dir, GError **error);
void receipts_close(struct receipts *receipts);

typedef struct receipts Receipts;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Receipts, receipts_close)

/* Those for this state folder when it was opened: an array of {batch, out_dir, first_id, outputs}, where
 * outputs is an object whose keys are the results' names, and no task's id is under first_id. Once the batch
 * is queued, first_id and last_id are those of its tasks. */
const json_t *receipts_all(const struct receipts *receipts);

bool receipts_add(struct receipts *receipts, json_t *receipt, GError **error);
void receipts_remove(struct receipts *receipts, const char *batch);
