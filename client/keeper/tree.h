/* The processes that descend from this one. As their subreaper it loses none, whatever they do to detach. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Every application's environment holds its slot's path under this name. */
#define TREE_MARK "PULSARD_SLOT"

struct tree_usage {
    double cpu_s; /* of those that have ended too */
    double resident_bytes;
};

struct tree_usage tree_measure(void);

/* Whether a process or a thread descends from that keeper. */
bool tree_holds(pid_t keeper, pid_t pid);

/* Kills them all, and returns when the last has been reaped. */
void tree_kill(void);

/* Kills whatever bears a slot's mark: what a keeper left behind if it was killed itself. Any thread may call
 * it. */
void tree_sweep(const char *slot_dir);

/* The same, if an application has run in the slot and no keeper has it now. */
void tree_sweep_unkept(const char *slot_dir);
