/* Landlock 1 refuses every rename and hard link from one folder to another. There the tracer, which it does
 * not confine, makes those that stay within the application's own folders. */
#pragma once

#include "client/keeper/caller.h"
#include "client/keeper/territory.h"

/* False if the call is no such one, and is left to the kernel. Otherwise `*failure` is its errno, or 0. */
bool moves_make(const struct territory *territory, const struct caller *caller, int *failure);
