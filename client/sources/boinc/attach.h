/* Checks a project's address and gets the account's key: the source's `attach`. A request has url, builtin,
 * and either key, or email and password_hash. */
#pragma once

#include "client/core/source.h"

void attach_start(struct services *services, const json_t *request, source_attached_fn *done, void *data);

/* What stands for a password on the wire. The caller frees it. */
char *attach_password_hash(const char *email, const char *password);
