#include "common/clock.h"

#include <glib.h>
#include <time.h>

static double read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

double clock_now(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

double clock_boot(void)
{
    return read_clock(CLOCK_BOOTTIME);
}

double clock_slept(void)
{
    double awake = clock_now();
    return clock_boot() - awake;
}

double clock_wall(void)
{
    return read_clock(CLOCK_REALTIME);
}

double clock_thread_cpu(void)
{
    return read_clock(CLOCK_THREAD_CPUTIME_ID);
}

double clock_process_cpu(void)
{
    return read_clock(CLOCK_PROCESS_CPUTIME_ID);
}

void clock_sleep(double seconds)
{
    if (seconds > 0)
        g_usleep((gulong)(seconds * G_USEC_PER_SEC));
}
