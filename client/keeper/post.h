/* Carries trickles between the slot, which is the working folder, and the daemon, and passes early uploads to
 * handover.h. Each trickle has a serial number within its task, so that one which is passed again after a
 * crash is known. keeper.h describes the messages. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <time.h>

#include "client/keeper/mailbox.h"

struct post;

/* Sends an event to the daemon, and takes the reference. */
typedef void post_tell_fn(const char *event, json_t *members, void *data);

/* Touches no file. `spec` must outlast it. */
struct post *post_create(const json_t *spec, post_tell_fn *tell, void *data);
void post_destroy(struct post *post);

/* Passes on what earlier starts have left. */
bool post_resume(struct post *post, GError **error);

/* Whether a request waits for the upload of a file that was last written before that time. */
bool post_has_upload_before(const struct post *post, struct timespec time);

/* Takes the daemon's latest `post`. */
void post_hear(struct post *post, json_t *news);

/* Called often while the application runs. Acts on its notices and on the daemon's news. */
bool post_tend(struct post *post, struct mailbox *mailbox, GError **error);

/* Takes what the application has left without a notice. */
bool post_finish(struct post *post, GError **error);

/* For a slot that no keeper will see again, and so is not the working folder. Returns an array of the
 * "trickle" events that one would have sent, past the number `taken`. */
json_t *post_salvage(const char *dir, int64_t taken);

/* Whether the application may be waiting for an upload. */
bool post_is_awaited(const struct post *post);
