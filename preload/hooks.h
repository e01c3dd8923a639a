/* The ways into a program: the linker, dlsym, and CUDA's own cuGetProcAddress. Every hooked function takes
 * only integers and pointers, so one signature serves for all. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { HOOKS_WORDS = 14, HOOKS_NONE = -1 };

struct call;

struct hook {
    const char *name; /* without a suffix for its version or default stream */
    /* Called with the lock, unless the library has stepped aside. It makes the call, or sets a sequel. */
    uintptr_t (*handle)(const struct call *call);
    int queue, size, event; /* which arguments these are, or HOOKS_NONE */
};

struct lane;
struct kind;

/* What is to follow a launch that its handler has left to be made afterwards. It runs without the lock. */
struct hooks_sequel {
    void (*run)(struct lane *lane, struct kind *kind, uintptr_t result);
    struct lane *lane;
    struct kind *kind;
};

struct call {
    const struct hook *hook;
    void *real;
    bool per_thread; /* CUDA's stream 0 is the calling thread's own */
    uintptr_t *words;
    /* A handler that sets this does not make the call. Each frame of ours above the driver's many costs a
     * return that the processor cannot foresee, which a program that is bound by its launches feels. */
    struct hooks_sequel *sequel;
};

/* The tables of the two APIs end with a NULL name. */
extern const struct hook cuda_hooks[], opencl_hooks[];

/* Makes the program's call, without the lock meanwhile. */
uintptr_t hooks_forward(const struct call *call);

/* Handlers that step aside: for work that waits for the host, and for launches that cannot be timed. */
uintptr_t hooks_host_signal(const struct call *call);
uintptr_t hooks_unknown_launch(const struct call *call);

/* Makes this thread's calls go straight to the driver. Returns whether they did so already, as they do
 * inside a hooked call. Needs no lock. */
bool hooks_bypass(void);

/* Call these three without the lock. The loader has one too, which a thread in a library's constructor holds
 * while it waits for ours. The first says what to give a program that has looked up `real`. */
void *hooks_wrap(const char *name, void *real, bool per_thread);

/* The library that holds a function, which is then never unloaded; and another of its functions. May be NULL.
 */
void *hooks_library_of(void *function);
void *hooks_symbol(void *library, const char *name);

/* Defines a function that the linker finds before the driver's. */
struct hooks_entry {
    void *_Atomic real;
    const struct hook *_Atomic hook;
    _Atomic bool per_thread;
};
uintptr_t hooks_linked(struct hooks_entry *entry, const char *symbol, uintptr_t *words);

#define HOOKS_PARAMETERS                                                                                     \
    uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f, uintptr_t g, uintptr_t h,  \
        uintptr_t i, uintptr_t j, uintptr_t k, uintptr_t l, uintptr_t m, uintptr_t n
#define HOOKS_ARGUMENTS ((uintptr_t[HOOKS_WORDS]){a, b, c, d, e, f, g, h, i, j, k, l, m, n})
#define HOOKS_EXPORT(symbol)                                                                                 \
    __attribute__((visibility("default"))) uintptr_t symbol(HOOKS_PARAMETERS);                               \
    uintptr_t symbol(HOOKS_PARAMETERS)                                                                       \
    {                                                                                                        \
        static struct hooks_entry entry;                                                                     \
        return hooks_linked(&entry, #symbol, HOOKS_ARGUMENTS);                                               \
    }
