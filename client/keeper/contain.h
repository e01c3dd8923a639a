/* Confines a process and all that it starts, with Landlock. SECURITY.md says what that covers. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define CONTAIN_MPS_FOLDER "/tmp/nvidia-mps"

/* Each list ends with NULL. A path that does not exist is passed over. */
struct containment {
    char **writable; /* besides the GPUs */
    char **readable; /* besides the system's libraries and programs */
    char **hidden;   /* stay out of reach even if they lie in a readable folder */
    bool network;
    char **mapped; /* files that it may write but not cut short, since others map them; or NULL */
};

/* The kernel's version of Landlock, or 0 if it has none or it is turned off. */
int contain_abi(void);

/* Whether it refuses every rename and hard link from one folder to another. */
bool contain_forbids_moves(void);

/* One line on what this kernel can enforce. The caller frees it. */
char *contain_describe(void);

/* The kernel must have Landlock. Returns a descriptor that no program inherits, or -1. */
int contain_make_rules(const struct containment *containment, GError **error);

/* Of the calling thread, for good. */
bool contain_drop_privileges(GError **error);

/* Confines the calling thread, and drops its privileges. A second call, in a child, also puts the parent out
 * of that child's reach. */
bool contain_enter(int rules, GError **error);
