#include "preload/process.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "preload/board.h"
#include "preload/glibc.h"
#include "preload/stock.h"

GLIBC_BIND(pthread_mutex_timedlock);
GLIBC_BIND(pthread_once);

static struct shared_ledger *ledger;
static struct shared_row *row;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool tried, active, orphaned;
static nanoseconds oversleep = 20 * US;

void *process_map(const char *path, uint64_t size, bool writable, int *descriptor)
{
    int file = path ? open(path, (writable ? O_RDWR : O_RDONLY) | O_CLOEXEC | O_NOCTTY | O_NONBLOCK) : -1;
    if (file < 0)
        return NULL;
    void *memory = lseek(file, 0, SEEK_END) == (off_t)size
                       ? mmap(NULL, size, PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED, file, 0)
                       : MAP_FAILED;
    if (memory != MAP_FAILED && descriptor)
        *descriptor = file;
    else
        close(file);
    return memory == MAP_FAILED ? NULL : memory;
}

/* The driver's state does not survive a fork, and neither does our thread. */
static void after_fork(void)
{
    if (row) {
        row = NULL;
        active = false;
        orphaned = true;
    }
    mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

static void attach(void)
{
    int saved = errno;
    const char *path = secure_getenv(SHARED_LEDGER_VARIABLE);
    struct shared_ledger *mapped = path ? process_map(path, sizeof *mapped, true, NULL) : stock_ledger();
    if (mapped && mapped->version == SHARED_VERSION && pthread_atfork(NULL, NULL, after_fork) == 0) {
        ledger = mapped;
        ledger->loaded++;
        active = true;
    }
    tried = true;
    errno = saved;
}

/* Other libraries' constructors may look up a driver's functions before ours has run. */
struct shared_ledger *process_ledger(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!tried)
        pthread_once(&once, attach);
    return ledger;
}

__attribute__((constructor)) static void load(void)
{
    if (secure_getenv(SHARED_LEDGER_VARIABLE))
        process_ledger();
}

bool process_active(void)
{
    return active;
}

nanoseconds process_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 * MS + now.tv_nsec;
}

void process_lock(void)
{
    pthread_mutex_lock(&mutex);
}

void process_unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

struct shared_row *process_row(void)
{
    if (row)
        return row;
    uint32_t number = ledger->taken++;
    if (number >= SHARED_ROWS) {
        active = false;
        return NULL;
    }
    row = &ledger->rows[number];
    row->pid = getpid();
    return row;
}

void process_note_unmeasured(void)
{
    if (orphaned && atomic_exchange(&orphaned, false) && process_row())
        row->aside = ASIDE_FORKED;
}

bool process_step_aside(enum shared_aside why)
{
    if (atomic_exchange(&active, false) && process_row()) {
        row->aside = why;
        board_leave();
    }
    return false;
}

bool process_check(int status)
{
    return status == 0 || process_step_aside(ASIDE_DRIVER);
}

/* A BOINC application exits from one thread while another may be frozen in a signal handler, with the lock.
 */
void process_close(void (*last)(void))
{
    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec++;
    if (!active || pthread_mutex_timedlock(&mutex, &limit) != 0)
        return;
    last();
    if (atomic_exchange(&active, false)) {
        row->closed = true;
        board_leave();
    }
    process_unlock();
}

void process_sleep(nanoseconds length)
{
    length = LESSER(length, 20 * MS);
    nanoseconds began = process_now();
    process_unlock();
    /* The usual slack of 50 us is as long as many a wait. */
    int slack = length < MS ? prctl(PR_GET_TIMERSLACK) : 0;
    if (slack > 0)
        prctl(PR_SET_TIMERSLACK, 1000UL);
    nanosleep(&(struct timespec){.tv_nsec = length}, NULL);
    if (slack > 0)
        prctl(PR_SET_TIMERSLACK, (unsigned long)slack);
    process_lock();
    nanoseconds over = process_now() - began - length;
    if (length < MS && over > 0)
        oversleep += (LESSER(over, 300 * US) - oversleep) / 8;
}

nanoseconds process_oversleep(void)
{
    return oversleep;
}

uint64_t process_hash_text(const char *text)
{
    uint64_t hash = 1;
    while (*text)
        hash = process_hash(hash, (unsigned char)*text++);
    return hash;
}
