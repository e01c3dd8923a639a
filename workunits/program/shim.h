/* BOINC's API, for C. Its header is not valid C in every release, so only shim.cpp includes it. */
#pragma once

#include <glib.h>
#include <stdbool.h>

G_BEGIN_DECLS

/* Call it before the others. Returns BOINC's error number, or 0. */
int shim_init(void);

/* From init_data.xml. The strings last as long as the process. */
struct shim_slot {
    int user_id, host_id;
    const char *user_name, *host_cpid;
    const char *gpu_type;                     /* or empty */
    int gpu_device_num, gpu_opencl_dev_index; /* or -1 */
};

struct shim_slot shim_read_slot(void);

void shim_fraction_done(double fraction);

/* The client has asked for an end, or has gone away. */
bool shim_must_stop(void);
bool shim_is_suspended(void);

bool shim_time_to_checkpoint(void);
void shim_checkpoint_completed(void);

/* Exits, and asks the client to start the task again after a while. */
void shim_temporary_exit(int seconds, const char *reason);

/* Exits, and tells the client that the task has ended. */
int shim_finish(int exit_code);

G_END_DECLS
