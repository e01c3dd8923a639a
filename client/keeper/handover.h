/* Outputs that the application wants uploaded while it runs. Each is moved to its content_early_path(),
 * so that an application that starts again from an older checkpoint does not change it. Only the first
 * request for a file counts, since a server may not let a file be replaced. */
#pragma once

#include "client/keeper/post.h"

struct handover;

struct handover *handover_create(const json_t *spec, post_tell_fn *tell, void *data);
void handover_destroy(struct handover *handover);

/* Takes the `uploads` of the daemon's post. */
void handover_hear(struct handover *handover, json_t *uploads);

/* Tells the daemon of files that an earlier keeper has moved without its hearing. */
void handover_resume(struct handover *handover);

/* See post_has_upload_before(). */
bool handover_has_request_before(const struct handover *handover, struct timespec time);

/* Acts on the requests in the slot, and removes them. */
bool handover_take(struct handover *handover, GError **error);

/* Writes the statuses that the application has not had in this start. Sets `*written` if there are any. */
bool handover_answer(struct handover *handover, bool *written, GError **error);

bool handover_is_under_way(const struct handover *handover);
