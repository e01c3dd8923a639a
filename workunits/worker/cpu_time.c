#include "workunits/worker/cpu_time.h"

#include <glib.h>
#include <math.h>
#include <pthread.h>
#include <stdbool.h>
#include <time.h>

#include "common/clock.h"

struct account {
    double cpu_s;
    double gpu_s, gpu_s_booked;
    bool working;
    clockid_t thread_clock;
    double thread_booked;
};

struct cpu_time {
    GMutex lock;
    GPtrArray *accounts;
    double booked; /* of the process's clock */
};

struct cpu_time *cpu_time_new(void)
{
    struct cpu_time *cpu_time = g_new0(struct cpu_time, 1);
    g_mutex_init(&cpu_time->lock);
    cpu_time->accounts = g_ptr_array_new_with_free_func(g_free);
    cpu_time->booked = clock_process_cpu();
    return cpu_time;
}

struct account *cpu_time_open(struct cpu_time *cpu_time)
{
    struct account *account = g_new0(struct account, 1);
    g_mutex_lock(&cpu_time->lock);
    g_ptr_array_add(cpu_time->accounts, account);
    g_mutex_unlock(&cpu_time->lock);
    return account;
}

void cpu_time_close(struct cpu_time *cpu_time, struct account *account)
{
    g_mutex_lock(&cpu_time->lock);
    g_ptr_array_remove(cpu_time->accounts, account);
    g_mutex_unlock(&cpu_time->lock);
}

static void book(struct cpu_time *cpu_time, struct account *account, double seconds)
{
    account->cpu_s += seconds;
    cpu_time->booked += seconds;
}

static void book_thread(struct cpu_time *cpu_time, struct account *account)
{
    struct timespec time;
    if (!account->working || clock_gettime(account->thread_clock, &time) != 0)
        return;
    double now = (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
    book(cpu_time, account, now - account->thread_booked);
    account->thread_booked = now;
}

void cpu_time_begin_work(struct cpu_time *cpu_time, struct account *account)
{
    g_mutex_lock(&cpu_time->lock);
    account->working = pthread_getcpuclockid(pthread_self(), &account->thread_clock) == 0;
    account->thread_booked = clock_thread_cpu();
    g_mutex_unlock(&cpu_time->lock);
}

void cpu_time_end_work(struct cpu_time *cpu_time, struct account *account)
{
    g_mutex_lock(&cpu_time->lock);
    book_thread(cpu_time, account);
    account->working = false;
    g_mutex_unlock(&cpu_time->lock);
}

void cpu_time_note_gpu_time(struct cpu_time *cpu_time, struct account *account, double gpu_s)
{
    g_mutex_lock(&cpu_time->lock);
    account->gpu_s = fmax(account->gpu_s, gpu_s);
    g_mutex_unlock(&cpu_time->lock);
}

double cpu_time_read(struct cpu_time *cpu_time, const struct account *account)
{
    g_mutex_lock(&cpu_time->lock);
    struct account **accounts = (struct account **)cpu_time->accounts->pdata;
    unsigned count = cpu_time->accounts->len;
    double gpu_s = 0;
    for (unsigned i = 0; i < count; i++) {
        book_thread(cpu_time, accounts[i]);
        gpu_s += accounts[i]->gpu_s - accounts[i]->gpu_s_booked;
    }
    /* If no turn has ended, the rest waits for one that does, unless there is only one task to take it. */
    double rest = fmax(0, clock_process_cpu() - cpu_time->booked);
    for (unsigned i = 0; i < count; i++) {
        double share = gpu_s > 0 ? (accounts[i]->gpu_s - accounts[i]->gpu_s_booked) / gpu_s : count == 1;
        book(cpu_time, accounts[i], rest * share);
        accounts[i]->gpu_s_booked = accounts[i]->gpu_s;
    }
    double cpu_s = account->cpu_s;
    g_mutex_unlock(&cpu_time->lock);
    return cpu_s;
}
