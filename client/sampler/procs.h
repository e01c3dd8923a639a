/* Processes, as /proc shows them. For the sampler's process only, since a read may block. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <sys/types.h>

/* A path under /proc or /sys, which PULSARD_SENSOR_ROOT may move elsewhere. The caller frees it. */
char *procs_path(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* Of pid_t. The caller frees the array. */
GArray *procs_list(void);

/* {pid, name, parents}. The last two are null and empty if no such process is to be seen. */
json_t *procs_describe(pid_t pid);

/* For each pid in the array that is alive, under its number: {pids, age_s, cpu_s}, of it and its descendants.
 */
json_t *procs_trees(const json_t *roots);
