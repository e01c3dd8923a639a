/* A libcuda.so.1 that computes nothing, but keeps time as a card does, so that the true GPU time is known
 * however busy the machine is. A kernel's first argument is its length in nanoseconds. All processes that
 * name the same file in MOCK_CARD share the card, which runs launches one at a time in the order of their
 * coming. It is strict about the calling thread's context, and about calls that would spoil a capture. */
#include "tests/mocks/timed_card.h"

#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { NO_CONTEXT = 201, BAD_HANDLE = 400, NOT_FOUND = 500, NOT_READY = 600, CAPTURE_SPOILT = 901 };

static struct card {
    _Atomic int64_t free_at, user, switches;
    _Atomic int64_t clock; /* it stands while the card is idle, so a process that is late stretches no time */
} *card;

struct event {
    _Atomic int64_t due, time;
};

struct function {
    char name[128];
    bool of_library; /* a CUkernel, and not a CUfunction */
};

static _Atomic int64_t own_end, own_clock;
static _Thread_local int depth; /* of the stack of contexts */
static _Atomic(int64_t *) capture;
static atomic_bool spoilt;
static atomic_bool locked; /* for ever, by the launch of a kernel called "interrupted", which gets SIGALRM */
static char context;

static int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static int enter(void)
{
    while (locked)
        pause();
    spoilt |= capture != NULL;
    return !depth ? NO_CONTEXT : capture ? CAPTURE_SPOILT : 0;
}

static int run(int64_t length)
{
    if (!depth)
        return NO_CONTEXT;
    if (capture) {
        *capture += length;
        return 0;
    }
    int64_t before = card->free_at, end;
    do
        end = (before > now() ? before : now()) + length;
    while (!atomic_compare_exchange_weak(&card->free_at, &before, end));
    own_end = end;
    own_clock = atomic_fetch_add(&card->clock, length) + length;
    card->switches += atomic_exchange(&card->user, getpid()) != getpid();
    return 0;
}

int cuCtxCreate_v2(void **made, unsigned flags, int device)
{
    const char *path = getenv("MOCK_CARD");
    int file = path ? open(path, O_RDWR | O_CREAT, 0600) : -1;
    if (file < 0 || flags || device || ftruncate(file, sizeof *card) != 0)
        return NO_CONTEXT;
    card = mmap(NULL, sizeof *card, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    *made = &context;
    return cuCtxPushCurrent_v2(*made);
}

int cuCtxDestroy_v2(void *given)
{
    depth = 0;
    return given == &context ? 0 : NO_CONTEXT;
}

int cuCtxGetCurrent(void **current)
{
    *current = depth ? &context : NULL;
    return 0;
}

int cuCtxPushCurrent_v2(void *given)
{
    depth++;
    return given == &context ? 0 : NO_CONTEXT;
}

int cuCtxPopCurrent_v2(void **popped)
{
    *popped = &context;
    return depth-- > 0 ? 0 : NO_CONTEXT;
}

int cuCtxGetDevice(int *device)
{
    *device = 0;
    return enter();
}

int cuDeviceGetName(char *name, int size, int device)
{
    return snprintf(name, (size_t)size, "Timed card %d", device) < 0;
}

int cuDeviceGetPCIBusId(char *name, int size, int device)
{
    return snprintf(name, (size_t)size, "0000:FE:%02X.0", device) < 0;
}

int cuModuleLoadData(void **module, const void *text)
{
    *module = (void *)text;
    return enter();
}

int cuModuleUnload(void *module)
{
    return module ? enter() : BAD_HANDLE;
}

static int make_function(void **made, const char *name, bool of_library)
{
    struct function *function = *made = calloc(1, sizeof *function);
    snprintf(function->name, sizeof function->name, "%s", name);
    function->of_library = of_library;
    return enter();
}

int cuModuleGetFunction(void **function, void *module, const char *name)
{
    return strstr(module, name) ? make_function(function, name, false) : NOT_FOUND;
}

int cuLibraryGetKernel(void **kernel, void *library, const char *name)
{
    return strstr(library, name) ? make_function(kernel, name, true) : NOT_FOUND;
}

static int get_name(const char **name, const struct function *function, bool of_library)
{
    if (function->of_library != of_library)
        return BAD_HANDLE;
    *name = function->name;
    return enter();
}

int cuFuncGetName(const char **name, void *function)
{
    return get_name(name, function, false);
}

int cuKernelGetName(const char **name, void *kernel)
{
    return get_name(name, kernel, true);
}

int cuLaunchKernel(void *function, unsigned x, unsigned y, unsigned z, unsigned width, unsigned height,
                   unsigned thickness, unsigned shared, void *stream, void **arguments, void **extra)
{
    (void)stream;
    if (function && strcmp(((struct function *)function)->name, "interrupted") == 0) {
        locked = true;
        raise(SIGALRM);
    }
    bool valid = function && x && y && z && width && height && thickness && !shared && !extra;
    return valid ? run(*(int64_t *)arguments[0]) : BAD_HANDLE;
}

int cuGraphLaunch(void *graph, void *stream)
{
    (void)stream;
    return run(*(int64_t *)graph);
}

int cuStreamSynchronize(void *stream)
{
    (void)stream;
    while (now() < own_end)
        continue;
    return enter();
}

int cuStreamBeginCapture_v2(void *stream, int mode)
{
    (void)stream;
    capture = calloc(1, sizeof(int64_t));
    return mode;
}

int cuStreamEndCapture(void *stream, void **graph)
{
    (void)stream;
    *graph = atomic_exchange(&capture, NULL);
    return spoilt ? CAPTURE_SPOILT : 0;
}

int cuStreamIsCapturing(void *stream, int *status)
{
    (void)stream;
    *status = capture != NULL;
    return 0;
}

int cuEventCreate(void **event, unsigned flags)
{
    (void)flags;
    *event = calloc(1, sizeof(struct event));
    return enter();
}

int cuEventDestroy_v2(void *event)
{
    free(event);
    return enter();
}

int cuEventRecord(void *given, void *stream)
{
    (void)stream;
    struct event *event = given;
    event->due = own_end;
    int64_t moment = now(), ahead = card->free_at - moment;
    event->time = own_end > moment ? own_clock : card->clock - (ahead > 0 ? ahead : 0);
    return enter();
}

int cuEventQuery(void *event)
{
    return enter() ? enter() : now() < ((struct event *)event)->due ? NOT_READY : 0;
}

int cuEventElapsedTime(float *milliseconds, void *from, void *to)
{
    *milliseconds = (float)((double)(((struct event *)to)->time - ((struct event *)from)->time) * 1e-6);
    return cuEventQuery(to);
}

int cuPointerGetAttribute(void *answer, int attribute, uintptr_t pointer)
{
    return answer && attribute && pointer ? BAD_HANDLE : NOT_FOUND;
}

int cuGetProcAddress_v2(const char *name, void **found, int version, uint64_t flags, int *status)
{
    static const struct {
        const char *name;
        void *function;
    } calls[] = {
#define X(name, symbol) {#name, (void *)(symbol)},
        TIMED_CARD_CALLS(X)
#undef X
    };
    for (size_t i = 0; i < sizeof calls / sizeof *calls && version && !flags; i++)
        if (strcmp(calls[i].name, name) == 0) {
            *found = calls[i].function;
            return *status = 0;
        }
    return NOT_FOUND;
}
