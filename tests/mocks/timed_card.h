/* The calls of CUDA's driver that timed_card.c has. */
#pragma once

#include <stdint.h>

/* Those that a program finds through cuGetProcAddress, as cudart does: each by its name and its symbol. */
#define TIMED_CARD_CALLS(X)                                                                                  \
    X(cuCtxCreate, cuCtxCreate_v2)                                                                           \
    X(cuCtxDestroy, cuCtxDestroy_v2)                                                                         \
    X(cuGraphLaunch, cuGraphLaunch)                                                                          \
    X(cuLaunchKernel, cuLaunchKernel)                                                                        \
    X(cuLibraryGetKernel, cuLibraryGetKernel)                                                                \
    X(cuModuleGetFunction, cuModuleGetFunction)                                                              \
    X(cuStreamBeginCapture, cuStreamBeginCapture_v2)                                                         \
    X(cuStreamEndCapture, cuStreamEndCapture)                                                                \
    X(cuStreamSynchronize, cuStreamSynchronize)

#pragma GCC visibility push(default)
int cuCtxCreate_v2(void **made, unsigned flags, int device);
int cuCtxDestroy_v2(void *given);
int cuCtxGetCurrent(void **current);
int cuCtxGetDevice(int *device);
int cuCtxPopCurrent_v2(void **popped);
int cuCtxPushCurrent_v2(void *given);
int cuDeviceGetName(char *name, int size, int device);
int cuDeviceGetPCIBusId(char *name, int size, int device);
int cuEventCreate(void **event, unsigned flags);
int cuEventDestroy_v2(void *event);
int cuEventElapsedTime(float *milliseconds, void *from, void *to);
int cuEventQuery(void *event);
int cuEventRecord(void *given, void *stream);
int cuFuncGetName(const char **name, void *function);
int cuGetProcAddress_v2(const char *name, void **found, int version, uint64_t flags, int *status);
int cuGraphLaunch(void *graph, void *stream);
int cuKernelGetName(const char **name, void *kernel);
int cuLaunchKernel(void *function, unsigned x, unsigned y, unsigned z, unsigned width, unsigned height,
                   unsigned thickness, unsigned shared, void *stream, void **arguments, void **extra);
int cuLibraryGetKernel(void **kernel, void *library, const char *name);
int cuModuleGetFunction(void **function, void *module, const char *name);
int cuModuleLoadData(void **module, const void *text);
int cuModuleUnload(void *module);
int cuPointerGetAttribute(void *answer, int attribute, uintptr_t pointer);
int cuStreamBeginCapture_v2(void *stream, int mode);
int cuStreamEndCapture(void *stream, void **graph);
int cuStreamIsCapturing(void *stream, int *status);
int cuStreamSynchronize(void *stream);
#pragma GCC visibility pop
