#include "preload/profile.h"

#include <string.h>

enum { TRIES = 32 };

/* Our thread is never silent for so long unless the process is stopped. */
#define STOPPED (1000 * MS)

static nanoseconds published, pending_active, pending_others;

static struct shared_kernel *take(uint64_t place, uint64_t key, const char *name)
{
    struct shared_kernel *kernel = &process_ledger()->kernels[place];
    uint64_t found = 0;
    if (!atomic_compare_exchange_strong(&kernel->key, &found, key))
        return found == key ? kernel : NULL;
    memcpy(kernel->name, name, strnlen(name, sizeof kernel->name - 1));
    return kernel;
}

struct shared_kernel *profile_kernel(const char *name)
{
    uint64_t key = process_hash_text(name) | 1;
    for (uint64_t i = 0; i < TRIES; i++) {
        struct shared_kernel *kernel = take(1 + ((key >> 32) + i) % (SHARED_KERNELS - 1), key, name);
        if (kernel)
            return kernel;
    }
    return take(0, 1, PROFILE_OTHERS);
}

void profile_count_others(nanoseconds time)
{
    pending_others += time;
}

void profile_publish(bool working, nanoseconds now)
{
    if (published && now - published < STOPPED)
        pending_active += now - published;
    published = now;
    if (!working)
        return;
    process_row()->figures.active += pending_active;
    process_row()->figures.others += pending_others;
    pending_active = pending_others = 0;
}
