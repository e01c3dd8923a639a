/* Preloaded into the stock client, which spends most of a test waiting for its own timers: its clock runs
 * fast. The applications that it starts keep real time. */
#include <errno.h>
#include <stdint.h>
#include <string.h>
#include <sys/select.h>
#include <sys/time.h>
#include <time.h>

enum { PACE = 8, MILLION = 1000000 };

static int64_t pace(void)
{
    return strcmp(program_invocation_short_name, "boinc") == 0 ? PACE : 1;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's names are reserved. */
__attribute__((visibility("default"))) int gettimeofday(struct timeval *time, void *zone)
{
    static int64_t first;
    struct timespec real;
    (void)zone;
    clock_gettime(CLOCK_REALTIME, &real);
    int64_t now = (int64_t)real.tv_sec * MILLION + real.tv_nsec / 1000;
    first = first ? first : now;
    now = first + (now - first) * pace();
    *time = (struct timeval){now / MILLION, now % MILLION};
    return 0;
}

__attribute__((visibility("default"))) int select(int count, fd_set *reads, fd_set *writes, fd_set *faults,
                                                  struct timeval *limit)
{
    int64_t wait = limit ? ((int64_t)limit->tv_sec * MILLION + limit->tv_usec) / pace() : 0;
    struct timespec shorter = {wait / MILLION, wait % MILLION * 1000};
    return pselect(count, reads, writes, faults, limit ? &shorter : NULL, NULL);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
