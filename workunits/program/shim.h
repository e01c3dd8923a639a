/* The parts of BOINC's API that exist only in C++. Call them after boinc_init_options. */
#pragma once

#include <glib.h>

G_BEGIN_DECLS

/* From init_data.xml. The strings last as long as the process. */
struct shim_slot {
    int user_id, host_id;
    const char *user_name, *host_cpid;
    const char *gpu_type;                     /* or empty */
    int gpu_device_num, gpu_opencl_dev_index; /* or -1 */
};

struct shim_slot shim_read_slot(void);

/* Exits, and asks the client to start the task again after a while. */
void shim_temporary_exit(int seconds, const char *reason);

G_END_DECLS
