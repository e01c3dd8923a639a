#include "preload/hooks.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#include "preload/glibc.h"
#include "preload/process.h"

GLIBC_BIND(dladdr);
GLIBC_BIND(dlopen);
GLIBC_BIND(dlvsym);

enum { CUDA_NOT_INITIALIZED = 3, OPENCL_INVALID_OPERATION = -59, ENTRIES = 512 };

typedef void *lookup_function(void *library, const char *name);

/* Drivers call their own exported functions, and we call the drivers. */
static _Thread_local bool bypassing __attribute__((tls_model("initial-exec")));

static lookup_function *real_dlsym(void)
{
    static lookup_function *_Atomic found;
    if (!found)
        found = (lookup_function *)dlvsym(RTLD_NEXT, "dlsym", GLIBC_OLDEST);
    return found;
}

bool hooks_bypass(void)
{
    bool before = bypassing;
    bypassing = true;
    return before;
}

void *hooks_library_of(void *function)
{
    Dl_info info;
    return dladdr(function, &info) ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
}

void *hooks_symbol(void *library, const char *name)
{
    return library ? real_dlsym()(library, name) : NULL;
}

__attribute__((always_inline)) static inline uintptr_t call_real(const struct call *call)
{
    const uintptr_t *w = call->words;
    return ((uintptr_t (*)(HOOKS_PARAMETERS))call->real)(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8],
                                                         w[9], w[10], w[11], w[12], w[13]);
}

uintptr_t hooks_forward(const struct call *call)
{
    process_unlock();
    uintptr_t result = call_real(call);
    process_lock();
    return result;
}

uintptr_t hooks_host_signal(const struct call *call)
{
    process_step_aside(ASIDE_HOST_SIGNAL);
    return hooks_forward(call);
}

uintptr_t hooks_unknown_launch(const struct call *call)
{
    process_step_aside(ASIDE_CALL);
    return hooks_forward(call);
}

static uintptr_t intercept(const struct hooks_entry *entry, uintptr_t *words)
{
    struct hooks_sequel sequel = {0};
    struct call call = {entry->hook, entry->real, entry->per_thread, words, &sequel};
    if (bypassing || !process_ledger())
        return call_real(&call);
    if (!process_active()) {
        if (call.hook->size != HOOKS_NONE)
            process_note_unmeasured();
        return call_real(&call);
    }
    int saved = errno;
    bypassing = true;
    process_lock();
    uintptr_t result = process_active() ? call.hook->handle(&call) : hooks_forward(&call);
    process_unlock();
    if (sequel.run) {
        result = call_real(&call);
        sequel.run(sequel.lane, sequel.kind, result);
    }
    bypassing = false;
    errno = saved;
    return result;
}

static const struct hook *find_hook(const char *name)
{
    if (name[0] != 'c' || (name[1] != 'u' && name[1] != 'l'))
        return NULL;
    size_t length = strcspn(name, "_");
    for (const struct hook *hook = name[1] == 'u' ? cuda_hooks : opencl_hooks; hook->name; hook++)
        if (strncmp(hook->name, name, length) == 0 && !hook->name[length])
            return hook;
    return NULL;
}

/* The search order lacks a driver that a plug-in has brought in. */
static void *behind_us(const char *symbol)
{
    void *real = real_dlsym()(RTLD_NEXT, symbol);
    const char *driver = symbol[1] == 'u' ? "libcuda.so.1" : "libOpenCL.so.1";
    return real ? real : hooks_symbol(dlopen(driver, RTLD_LAZY | RTLD_NOLOAD), symbol);
}

uintptr_t hooks_linked(struct hooks_entry *entry, const char *symbol, uintptr_t *words)
{
    if (!entry->real) {
        entry->hook = find_hook(symbol);
        entry->per_thread = strstr(symbol, "_pt") != NULL;
        entry->real = behind_us(symbol);
    }
    if (!entry->real)
        return symbol[1] == 'u' ? CUDA_NOT_INITIALIZED : (uintptr_t)OPENCL_INVALID_OPERATION;
    return intercept(entry, words);
}

/* One name can stand for several functions, by version and default stream, so each address gets a thunk. They
 * are numbered in octal. */
static struct hooks_entry entries[ENTRIES];
/* clang-format off */
#define TIMES_8(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define TIMES_64(X, n) TIMES_8(X, n##0) TIMES_8(X, n##1) TIMES_8(X, n##2) TIMES_8(X, n##3) \
                       TIMES_8(X, n##4) TIMES_8(X, n##5) TIMES_8(X, n##6) TIMES_8(X, n##7)
#define TIMES_512(X) TIMES_64(X, 00) TIMES_64(X, 01) TIMES_64(X, 02) TIMES_64(X, 03) \
                     TIMES_64(X, 04) TIMES_64(X, 05) TIMES_64(X, 06) TIMES_64(X, 07)
#define THUNK(number) \
    static uintptr_t thunk_##number(HOOKS_PARAMETERS) { return intercept(&entries[number], HOOKS_ARGUMENTS); }
#define ADDRESS(number) thunk_##number,
TIMES_512(THUNK)
static uintptr_t (*const thunks[ENTRIES])(HOOKS_PARAMETERS) = {TIMES_512(ADDRESS)};
/* clang-format on */

static bool is_ours(void *function)
{
    Dl_info theirs, ours;
    return dladdr(function, &theirs) && dladdr(entries, &ours) && theirs.dli_fbase == ours.dli_fbase;
}

void *hooks_wrap(const char *name, void *real, bool per_thread)
{
    const struct hook *hook = find_hook(name);
    if (!hook || !real || is_ours(real))
        return real;
    for (int i = 0; i < ENTRIES; i++) {
        const struct hook *unused = NULL;
        if (atomic_compare_exchange_strong(&entries[i].hook, &unused, hook)) {
            entries[i].per_thread = per_thread || strstr(name, "_pt");
            entries[i].real = real;
        }
        if (entries[i].real == real && entries[i].hook == hook)
            return (void *)thunks[i];
    }
    return real;
}

__attribute__((noinline)) static void *look_up_hooked(void *library, const char *name)
{
    void *found = real_dlsym()(library, name);
    /* A program that asks whether a driver is loaded must not be told so by our exports. */
    if (found && is_ours(found))
        return real_dlsym()(RTLD_NEXT, name) ? found : NULL;
    return bypassing || !process_ledger() ? found : hooks_wrap(name, found, false);
}

/* glibc takes the scope of RTLD_NEXT and RTLD_DEFAULT from the return address, so the last call must compile
 * to a jump. */
__attribute__((visibility("default"))) void *dlsym(void *restrict handle, const char *restrict name)
{
    if (handle != RTLD_NEXT && find_hook(name) && (handle != RTLD_DEFAULT || !behind_us(name)))
        return look_up_hooked(handle, name);
    return real_dlsym()(handle, name);
}
