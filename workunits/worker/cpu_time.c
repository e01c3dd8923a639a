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

struct ledger {
    GMutex lock;
    GPtrArray *accounts;
    double booked; /* of the process's clock */
};

struct ledger *ledger_new(void)
{
    struct ledger *ledger = g_new0(struct ledger, 1);
    g_mutex_init(&ledger->lock);
    ledger->accounts = g_ptr_array_new_with_free_func(g_free);
    ledger->booked = clock_process_cpu();
    return ledger;
}

struct account *ledger_open(struct ledger *ledger)
{
    struct account *account = g_new0(struct account, 1);
    g_mutex_lock(&ledger->lock);
    g_ptr_array_add(ledger->accounts, account);
    g_mutex_unlock(&ledger->lock);
    return account;
}

void ledger_close(struct ledger *ledger, struct account *account)
{
    g_mutex_lock(&ledger->lock);
    g_ptr_array_remove(ledger->accounts, account);
    g_mutex_unlock(&ledger->lock);
}

static void book(struct ledger *ledger, struct account *account, double seconds)
{
    account->cpu_s += seconds;
    ledger->booked += seconds;
}

static void book_thread(struct ledger *ledger, struct account *account)
{
    struct timespec time;
    if (!account->working || clock_gettime(account->thread_clock, &time) != 0)
        return;
    double now = (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
    book(ledger, account, now - account->thread_booked);
    account->thread_booked = now;
}

void ledger_begin_work(struct ledger *ledger, struct account *account)
{
    g_mutex_lock(&ledger->lock);
    account->working = pthread_getcpuclockid(pthread_self(), &account->thread_clock) == 0;
    account->thread_booked = clock_thread_cpu();
    g_mutex_unlock(&ledger->lock);
}

void ledger_end_work(struct ledger *ledger, struct account *account)
{
    g_mutex_lock(&ledger->lock);
    book_thread(ledger, account);
    account->working = false;
    g_mutex_unlock(&ledger->lock);
}

void ledger_note_gpu_time(struct ledger *ledger, struct account *account, double gpu_s)
{
    g_mutex_lock(&ledger->lock);
    account->gpu_s = fmax(account->gpu_s, gpu_s);
    g_mutex_unlock(&ledger->lock);
}

double ledger_read(struct ledger *ledger, const struct account *account)
{
    g_mutex_lock(&ledger->lock);
    struct account **accounts = (struct account **)ledger->accounts->pdata;
    unsigned count = ledger->accounts->len;
    double gpu_s = 0;
    for (unsigned i = 0; i < count; i++) {
        book_thread(ledger, accounts[i]);
        gpu_s += accounts[i]->gpu_s - accounts[i]->gpu_s_booked;
    }
    /* If no turn has ended, the rest waits for one that does, unless there is only one task to take it. */
    double rest = fmax(0, clock_process_cpu() - ledger->booked);
    for (unsigned i = 0; i < count; i++) {
        double share = gpu_s > 0 ? (accounts[i]->gpu_s - accounts[i]->gpu_s_booked) / gpu_s : count == 1;
        book(ledger, accounts[i], rest * share);
        accounts[i]->gpu_s_booked = accounts[i]->gpu_s;
    }
    double cpu_s = account->cpu_s;
    g_mutex_unlock(&ledger->lock);
    return cpu_s;
}
