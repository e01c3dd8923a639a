/* Changes a file's mode, owner, times or extended attributes on behalf of a filtered application, if it may
 * write there. */
#pragma once

#include <stddef.h>

#include "client/keeper/caller.h"
#include "client/keeper/territory.h"

/* The system calls that do so, on any architecture; NULL after the last. */
const char *attributes_call_name(size_t index);

/* False if the call is none of those. Otherwise `*failure` is its errno, or 0. */
bool attributes_change(const struct territory *territory, const struct caller *caller, int *failure);
