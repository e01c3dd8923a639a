/* A CUDA program for tests/mocks/timed_card.c, which finds the driver's calls as cudart does:
 *
 *     timed_app DRIVER kernels|varying|cold|graph|contexts ROUNDS PAUSE_US NAME=US...
 *
 * In each round it launches the named kernels, waits for them, and pauses. Every other kernel is a library's.
 * With `varying`, each round's lengths are from 0.1 to 1.9 times the given ones, and exactly those on
 * average. With `cold`, the first launch of all takes twelve times as long.
 */
#include <dlfcn.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/mocks/timed_card.h"

enum { MOST = 64, FIRST_KERNEL = 5 };

static struct {
#define X(name, symbol) __typeof__(symbol) *name; /* NOLINT(bugprone-macro-parentheses) */
    TIMED_CARD_CALLS(X)
#undef X
} driver;

static struct {
    void *function;
    int64_t length;
} kernels[MOST];
static int count;
static bool cold;

static void must(int status)
{
    if (status != 0) {
        printf("error %d\n", status);
        exit(1);
    }
}

static void load_driver(const char *path)
{
    __typeof__(cuGetProcAddress_v2) *find;
    *(void **)&find = dlsym(dlopen(path, RTLD_NOW), "cuGetProcAddress_v2");
    int status;
#define X(name, symbol) must(find(#name, (void **)&driver.name, 13000, 0, &status));
    TIMED_CARD_CALLS(X)
#undef X
}

static void load_kernels(char **words)
{
    for (count = 0; words[count] && count < MOST; count++) {
        char *name = words[count], *length = strrchr(name, '=');
        *length = '\0';
        kernels[count].length = 1000 * strtol(length + 1, NULL, 10);
        must((count % 2 ? driver.cuLibraryGetKernel : driver.cuModuleGetFunction)(&kernels[count].function,
                                                                                  name, name));
    }
}

static void launch_kernels(int64_t percent)
{
    for (int i = 0; i < count; i++, cold = false) {
        int64_t length = kernels[i].length * percent / 100 * (cold ? 12 : 1);
        must(
            driver.cuLaunchKernel(kernels[i].function, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&length}, NULL));
    }
}

/* Round `ROUNDS / 2 + i` makes up for round `i`. */
static int64_t varied_percent(long round, long rounds)
{
    long twin = round < rounds / 2 ? round : round - rounds / 2;
    uint64_t dice = ((uint64_t)twin << 22 | (uint64_t)getpid()) * UINT64_C(0x9e3779b97f4a7c15);
    int64_t change = (int64_t)((dice ^ dice >> 31) * UINT64_C(0xbf58476d1ce4e5b9) >> 32) % 181 - 90;
    return 100 + (round < rounds / 2 ? change : -change);
}

static void *capture_kernels(void)
{
    void *graph;
    must(driver.cuStreamBeginCapture(NULL, 0));
    launch_kernels(100);
    usleep(50000); /* long enough for any other thread to spoil it */
    must(driver.cuStreamEndCapture(NULL, &graph));
    return graph;
}

int main(int argc, char **argv)
{
    if (argc <= FIRST_KERNEL)
        return 2;
    signal(SIGALRM, exit); /* NOLINT(bugprone-signal-handler): as BOINC's library does */
    load_driver(argv[1]);
    void *context, *graph = NULL;
    must(driver.cuCtxCreate(&context, 0, 0));
    load_kernels(argv + FIRST_KERNEL);
    cold = strcmp(argv[2], "cold") == 0;
    long rounds = strtol(argv[3], NULL, 10), pause = strtol(argv[4], NULL, 10);
    for (long round = 0; round < rounds; round++) {
        if (graph)
            must(driver.cuGraphLaunch(graph, NULL));
        else
            launch_kernels(strcmp(argv[2], "varying") == 0 ? varied_percent(round, rounds) : 100);
        if (!graph && strcmp(argv[2], "graph") == 0)
            graph = capture_kernels();
        must(driver.cuStreamSynchronize(NULL));
        if (round == rounds / 2 && strcmp(argv[2], "contexts") == 0)
            must(driver.cuCtxDestroy(context) || driver.cuCtxCreate(&context, 0, 0));
        if (pause)
            usleep((useconds_t)pause);
    }
    must(driver.cuCtxDestroy(context));
    return 0;
}
