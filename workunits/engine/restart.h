/* A process keeps one back end for life, so going on to another means replacing the process. What the new one
 * needs to know travels in its environment. */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct restart {
    unsigned first_module;  /* index into module_names */
    char uuid[48], pci[16]; /* of the card that was tried, or empty */
    bool card_found;
    GBytes *carried; /* or NULL */
};

/* What the process before this one left, which is then gone from the environment; all zeros if there was
 * none. The caller unrefs `carried`. */
struct restart restart_receive(void);

/* Returns only if it fails. */
void restart_process(const struct restart *restart, char *const *argv, GError **error);
