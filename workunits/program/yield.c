/* Stands in for the C library's sched_yield, in every library of this process.
 *
 * Once a transfer has overlapped running kernels, a thread of NVIDIA's OpenCL driver calls sched_yield in a
 * loop for as long as the device stays busy, and so takes a whole core however we wait. Here a thread that
 * keeps yielding sleeps instead. */
#include <math.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/clock.h"

#define SPIN_S 2e-4  /* a wait shorter than this keeps its speed */
#define PAUSE_S 2e-3 /* a thread that did not yield for this long is in a new wait */
#define LONGEST_NAP_S 5e-3

__attribute__((visibility("default"))) int sched_yield(void)
{
    static _Thread_local double began, last;
    double now = clock_now();
    if (now - last > PAUSE_S)
        began = now;
    if (now - began > SPIN_S)
        clock_sleep(fmin((now - began) / 2, LONGEST_NAP_S));
    else
        syscall(SYS_sched_yield);
    last = clock_now();
    return 0;
}
