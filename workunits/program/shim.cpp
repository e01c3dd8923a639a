#include "workunits/program/shim.h"

#include <boinc/boinc_api.h>

struct shim_slot shim_read_slot(void)
{
    static APP_INIT_DATA data;
    boinc_get_init_data(data);
    return {data.userid,   data.hostid,         data.user_name,           data.host_info.host_cpid,
            data.gpu_type, data.gpu_device_num, data.gpu_opencl_dev_index};
}

void shim_temporary_exit(int seconds, const char *reason)
{
    boinc_temporary_exit(seconds, reason);
}
