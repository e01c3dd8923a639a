/* Changes a file's mode, owner, times or extended attributes on behalf of a filtered application, if it may
 * write there. */
#pragma once

#include <linux/seccomp.h>
#include <stddef.h>

/* Where an application may write. The lists are as in struct containment. */
struct territory;
struct territory *territory_create(char **writable, char **hidden);
void territory_destroy(struct territory *territory);

/* The system calls that do so, on any architecture; NULL after the last. */
const char *attributes_call_name(size_t index);

/* Makes the call of that name. Returns 0, or its errno. */
int attributes_change(const struct territory *territory, const char *name,
                      const struct seccomp_notif *request);
