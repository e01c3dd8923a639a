/* Preloaded, it moves the wall clock by as many days as the link CLOCK_JUMP names, from the moment it exists.
 */
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved */
__attribute__((visibility("default"))) int clock_gettime(clockid_t clock, struct timespec *now)
{
    char days[16] = "";
    const char *link = getenv("CLOCK_JUMP");
    int result = (int)syscall(SYS_clock_gettime, clock, now);
    if (clock == CLOCK_REALTIME && link && readlink(link, days, sizeof days - 1) > 0)
        now->tv_sec += 86400 * strtol(days, NULL, 10);
    return result;
}
