/* The C library puts tmpfile()'s files in /tmp, and semaphores and shared memory in /dev/shm, whatever TMPDIR
 * says. Both are closed to a confined application, so its calls for them are made in a folder of its slot. */
#pragma once

#include <seccomp.h>
#include <stdbool.h>

/* Has the calls that may be such wait for the keeper. Returns 0 unless it fails. */
int scratch_add_rules(scmp_filter_ctx rules);

/* For the slot that is the working folder. What lies within `writable` is left to the application. */
struct scratch;
struct scratch *scratch_create(char **writable);
void scratch_destroy(struct scratch *scratch);

/* False if the call of that name is none of those. */
bool scratch_answer(const struct scratch *scratch, int listener, const char *name,
                    const struct seccomp_notif *request, struct seccomp_notif_resp *response);
