/* A keeper is a process of its own that sees one application through one start. It does all that may wait for
 * a disk, and outlives a killed daemon just long enough to stop the application's whole tree.
 *
 * It speaks JSON on descriptor 3. The daemon's first message is the launch spec:
 *   dir, project_dir, argv, environment, nice
 *   files        [{name, open_name, copy, output, changeable}]
 *   init_data    the elements of init_data.xml, but for those that only the keeper knows
 *   containment  {writable, readable, hidden, network}, or null for none
 *   disk_bytes, memory_bytes, stall_s   limits; 0 is none
 *   renew        whether the slot is first to be emptied
 * Later ones are {duty}, the part of the time in which it may run, and {stop: "quit" or "abort", patience_s}.
 *
 * Its own have `fraction`, `cpu_s` and an `event`: "started" (pid), "progress" (checkpointed), "finishing"
 * when the application needs its card no more, and "ended" (the members of struct app_exit, log, and
 * `renewable` if the application may have failed only because an earlier start was cut off). */
#pragma once

/* As pulsard's only argument, it makes the process a keeper. */
#define KEEPER_FLAG "--keep-slot"

/* For an application whose daemon has died or is about to exit. */
#define KEEPER_HURRIED_TIMEOUT_S 1.2

int keeper_main(void);
