#include "workunits/program/shim.h"

#include <boinc/boinc_api.h>

int shim_init(void)
{
    /* Without direct_process_action, since the library would freeze or end one thread in mid-batch. */
    BOINC_OPTIONS options = {};
    options.main_program = options.check_heartbeat = 1;
    options.handle_process_control = options.send_status_msgs = 1;
    return boinc_init_options(&options);
}

struct shim_slot shim_read_slot(void)
{
    static APP_INIT_DATA data;
    boinc_get_init_data(data);
    return {data.userid,   data.hostid,         data.user_name,           data.host_info.host_cpid,
            data.gpu_type, data.gpu_device_num, data.gpu_opencl_dev_index};
}

void shim_fraction_done(double fraction)
{
    boinc_fraction_done(fraction);
}

bool shim_must_stop(void)
{
    return boinc_status.quit_request || boinc_status.abort_request || boinc_status.no_heartbeat;
}

bool shim_is_suspended(void)
{
    return boinc_status.suspended;
}

bool shim_time_to_checkpoint(void)
{
    return boinc_time_to_checkpoint();
}

void shim_checkpoint_completed(void)
{
    boinc_checkpoint_completed();
}

void shim_temporary_exit(int seconds, const char *reason)
{
    boinc_temporary_exit(seconds, reason);
}

int shim_finish(int exit_code)
{
    return boinc_finish(exit_code);
}
