#include "tests/apps/app.h"

#include <boinc/boinc_api.h>
#include <cstdio>
#include <unistd.h>

static const APP_INIT_DATA &init_data()
{
    static APP_INIT_DATA data;
    boinc_get_init_data(data);
    return data;
}

static bool lingers;

void app_linger(void)
{
    lingers = true;
}

void boinc_sleep(double seconds);

/* Replaces the library's, so that tests decide how long boinc_finish sleeps. No other sleep is of 2 s. */
void boinc_sleep(double seconds)
{
    if (seconds != 2) {
        g_usleep((gulong)(seconds * G_USEC_PER_SEC));
        return;
    }
    g_autofree char *leave = g_build_filename(app_project_dir(), "leave", NULL);
    while (lingers && access(leave, F_OK) != 0)
        g_usleep(50000);
}

char **app_flag(char **argv, const char *flag)
{
    for (; *argv; argv++)
        if (g_str_equal(*argv, flag))
            return argv + 1;
    return nullptr;
}

void app_say(const char *format, ...)
{
    char path[4096];
    boinc_resolve_filename("out", path, sizeof path);
    FILE *out = fopen(path, "a");
    if (!out)
        _exit(99);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(out, format, arguments);
    va_end(arguments);
    fclose(out);
}

void app_describe_slot(void)
{
    const APP_INIT_DATA &data = init_data();
    app_say("began %.3f\ntask %s\nversion %d\nstandalone %d\n", (double)g_get_real_time() / G_USEC_PER_SEC,
            data.result_name, data.app_version, boinc_is_standalone());
    app_say("gpu_type %s\ngpu_device_num %d\ngpu_opencl_dev_index %d\ngpu_usage %g\nearlier_cpu %g\n",
            data.gpu_type, data.gpu_device_num, data.gpu_opencl_dev_index, data.gpu_usage, data.wu_cpu_time);
}

const char *app_project_dir(void)
{
    return init_data().project_dir;
}

void app_temporary_exit(int seconds, const char *reason)
{
    boinc_temporary_exit(seconds, reason);
}

int app_init(void)
{
    return boinc_init();
}

int app_finish(int status)
{
    return boinc_finish(status);
}

void app_fraction_done(double fraction)
{
    boinc_fraction_done(fraction);
}

void app_checkpoint_completed(void)
{
    boinc_checkpoint_completed();
}

void app_begin_critical_section(void)
{
    boinc_begin_critical_section();
}

void app_end_critical_section(void)
{
    boinc_end_critical_section();
}
