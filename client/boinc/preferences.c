#include "client/boinc/preferences.h"

#include "client/xml/writer.h"

void preferences_set_work_buffer(struct preferences *preferences, double hours)
{
    struct preference_real half_in_days = {true, hours / 24 / 2};
    preferences->work_buf_min_days = preferences->work_buf_additional_days = half_in_days;
}

static void put_flag(GString *out, const char *name, struct preference_flag flag)
{
    if (flag.stated)
        xml_put_integer(out, name, flag.value);
}

static void put_real(GString *out, const char *name, struct preference_real real)
{
    if (real.stated)
        xml_put_real(out, name, real.value);
}

void preferences_write(GString *out, const struct preferences *preferences)
{
    xml_open(out, "global_preferences");
    put_flag(out, "run_on_batteries", preferences->run_on_batteries);
    put_flag(out, "run_if_user_active", preferences->run_if_user_active);
    put_flag(out, "run_gpu_if_user_active", preferences->run_gpu_if_user_active);
    put_real(out, "idle_time_to_run", preferences->idle_time_to_run);
    put_real(out, "suspend_cpu_usage", preferences->suspend_cpu_usage);
    put_real(out, "work_buf_min_days", preferences->work_buf_min_days);
    put_real(out, "work_buf_additional_days", preferences->work_buf_additional_days);
    put_real(out, "disk_interval", preferences->disk_interval);
    put_real(out, "disk_max_used_gb", preferences->disk_max_used_gb);
    put_real(out, "disk_max_used_pct", preferences->disk_max_used_pct);
    put_real(out, "disk_min_free_gb", preferences->disk_min_free_gb);
    put_real(out, "ram_max_used_busy_pct", preferences->ram_max_used_busy_pct);
    put_real(out, "ram_max_used_idle_pct", preferences->ram_max_used_idle_pct);
    xml_close(out, "global_preferences");
}
