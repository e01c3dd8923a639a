/* Gives a task a /tmp, a /var/tmp and a /dev/shm of its own: where a call names a file in one of them, the
 * path is replaced by one in the slot. Landlock still judges the path that the kernel gets. */
#pragma once

#include <stddef.h>

#include "client/keeper/caller.h"
#include "client/keeper/contain.h"

/* The system calls that take paths, on any architecture; NULL after the last. Unless `*flags_at` is 0, the
 * call stands in for fstat when that argument has AT_EMPTY_PATH, and then needs no stop. */
const char *scratch_call_name(size_t index, unsigned *flags_at);

/* Whether a task that has no tracer may use the real folders. It may if no person keeps files there under our
 * account, which is so for a service's, and for root or a nameless user in a container. */
bool scratch_may_be_shared(void);

/* Takes a list of paths, and returns it with the real folders added. */
char **scratch_add_shared(char **paths);

/* For the slot that is the working folder, once it is staged. What the containment grants within the real
 * folders stays where it is. It lasts as long as the process. */
struct scratch *scratch_create(const struct containment *containment);

/* Changes the arguments in `caller`, but not yet the thread's registers. */
void scratch_redirect(const struct scratch *scratch, struct caller *caller);
