/* Preloaded, it moves the wall clock by as many days as the link CLOCK_JUMP names, from the moment it exists.
 * The link CLOCK_SLEEP likewise says for how many hours the machine has slept. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static long linked_number(const char *variable)
{
    char number[16] = "";
    const char *link = getenv(variable);
    return link && readlink(link, number, sizeof number - 1) > 0 ? strtol(number, NULL, 10) : 0;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved */
__attribute__((visibility("default"))) int clock_gettime(clockid_t clock, struct timespec *now)
{
    int result = (int)syscall(SYS_clock_gettime, clock, now);
    if (clock == CLOCK_REALTIME)
        now->tv_sec += 86400 * linked_number("CLOCK_JUMP");
    if (clock == CLOCK_REALTIME || clock == CLOCK_BOOTTIME)
        now->tv_sec += 3600 * linked_number("CLOCK_SLEEP");
    return result;
}
