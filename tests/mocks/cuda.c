/* A libcuda.so.1 with the calls of backends/cuda/driver.h. Device memory is host memory, and each call does
 * its work before it returns, so streams need no order. It is strict where a slip would go unseen: about the
 * calling thread's context, the bounds of copies, and fresh memory, which is not zero. A process may use one
 * card. */
#include <cuda.h>
#include <stdlib.h>
#include <string.h>

#include "tests/mocks/processor.h"
#include "tests/mocks/scenario.h"

struct CUevent_st {
    int64_t microseconds;
    bool seen; /* the first query after a record says "not ready", so that the ways of waiting are used */
};

struct CUgraph_st {
    GArray *runs;
};

static GMutex lock;
static int card_in_use = SCENARIO_DRIVER;
static _Thread_local bool has_context;
static GHashTable *allocations; /* address to size */
static size_t allocated;
static char handle; /* stands for every context, module, stream and node */

#define CHECKED(call)                                                                                        \
    do {                                                                                                     \
        int failure = (call);                                                                                \
        if (failure)                                                                                         \
            return (CUresult)failure;                                                                        \
    } while (0)

/* A call's name here is the one without cuda.h's version suffix. */
static int enter(const char *call)
{
    return has_context ? scenario_fault(card_in_use, call, CUDA_ERROR_LAUNCH_FAILED)
                       : CUDA_ERROR_INVALID_CONTEXT;
}

/* Devices */

/* Returns how many cards CUDA lists, and gives the number of one of them. */
static int count_cards(int ordinal, int *card)
{
    int count = 0;
    for (int i = 0; i < SCENARIO_CARD_LIMIT; i++)
        if (scenario_number(i, "cuda") && count++ == ordinal)
            *card = i;
    return count;
}

MOCK_EXPORT CUresult cuInit(unsigned Flags)
{
    (void)Flags;
    CHECKED(scenario_fault(SCENARIO_DRIVER, "cuInit", 0));
    return count_cards(-1, NULL) ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

MOCK_EXPORT CUresult cuDriverGetVersion(int *driverVersion)
{
    *driverVersion = (int)scenario_number(SCENARIO_DRIVER, "cuda");
    return CUDA_SUCCESS;
}

MOCK_EXPORT CUresult cuGetErrorName(CUresult error, const char **pStr)
{
    *pStr = error == CUDA_ERROR_NO_DEVICE ? "CUDA_ERROR_NO_DEVICE" : "CUDA_ERROR_MOCK";
    return CUDA_SUCCESS;
}

MOCK_EXPORT CUresult cuDeviceGetCount(int *count)
{
    *count = count_cards(-1, NULL);
    return CUDA_SUCCESS;
}

MOCK_EXPORT CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    return ordinal < count_cards(ordinal, device) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

MOCK_EXPORT CUresult cuDeviceGetName(char *name, int len, CUdevice dev)
{
    g_strlcpy(name, scenario_text(dev, "name"), (size_t)len);
    return CUDA_SUCCESS;
}

MOCK_EXPORT CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice dev)
{
    scenario_uuid(dev, (unsigned char *)uuid->bytes);
    return CUDA_SUCCESS;
}

MOCK_EXPORT CUresult cuDeviceGetPCIBusId(char *pciBusId, int len, CUdevice dev)
{
    g_autofree char *capitals = g_ascii_strup(scenario_text(dev, "pci"), -1); /* as NVIDIA writes it */
    g_strlcpy(pciBusId, capitals, (size_t)len);
    return CUDA_SUCCESS;
}

MOCK_EXPORT CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev)
{
    int capability = (int)(10 * g_ascii_strtod(scenario_text(dev, "capability"), NULL) + 0.5);
    if (attrib == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
        *pi = capability / 10;
    else if (attrib == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
        *pi = capability % 10;
    else if (attrib == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
        *pi = (int)scenario_number(dev, "units");
    else if (attrib == CU_DEVICE_ATTRIBUTE_CLOCK_RATE)
        *pi = (int)(1000 * scenario_number(dev, "clock_mhz"));
    else
        return CUDA_ERROR_INVALID_VALUE;
    return CUDA_SUCCESS;
}

MOCK_EXPORT CUresult cuDeviceTotalMem(size_t *bytes, CUdevice dev)
{
    *bytes = (size_t)scenario_number(dev, "memory_bytes");
    return CUDA_SUCCESS;
}

/* Contexts and modules */

MOCK_EXPORT CUresult cuDevicePrimaryCtxSetFlags(CUdevice dev, unsigned flags)
{
    (void)dev, (void)flags;
    return CUDA_SUCCESS;
}

MOCK_EXPORT CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev)
{
    CHECKED(scenario_fault(dev, "cuDevicePrimaryCtxRetain", CUDA_ERROR_INVALID_DEVICE));
    scenario_log(dev, "cuda");
    card_in_use = dev;
    allocations = g_hash_table_new_full(NULL, NULL, free, NULL);
    *pctx = (CUcontext)&handle;
    return CUDA_SUCCESS;
}

MOCK_EXPORT CUresult cuDevicePrimaryCtxRelease(CUdevice dev)
{
    (void)dev;
    g_clear_pointer(&allocations, g_hash_table_unref);
    allocated = 0;
    return CUDA_SUCCESS;
}

MOCK_EXPORT CUresult cuCtxSetCurrent(CUcontext ctx)
{
    has_context = ctx != NULL;
    return CUDA_SUCCESS;
}

MOCK_EXPORT CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    static const unsigned char fatbin_magic[] = {0x50, 0xed, 0x55, 0xba};
    CHECKED(enter("cuModuleLoadData"));
    *module = (CUmodule)&handle;
    if (g_getenv("CUDA_CACHE_PATH")) /* where the real driver keeps what it compiles */
        g_mkdir_with_parents(g_getenv("CUDA_CACHE_PATH"), 0700);
    return memcmp(image, fatbin_magic, sizeof fatbin_magic) == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_IMAGE;
}

MOCK_EXPORT CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name)
{
    (void)hmod;
    CHECKED(enter("cuModuleGetFunction"));
    *hfunc = (CUfunction)processor_kernel(name);
    return CUDA_SUCCESS;
}

/* Memory */

static void *allocate(size_t size)
{
    void *memory = aligned_alloc(256, (size + 255) / 256 * 256);
    g_assert(memory);
    g_hash_table_insert(allocations, memory, GSIZE_TO_POINTER(size));
    return memset(memory, 0xff, size);
}

MOCK_EXPORT CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize)
{
    CHECKED(enter("cuMemAlloc"));
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&lock);
    if (bytesize == 0)
        return CUDA_ERROR_INVALID_VALUE;
    if (allocated + bytesize > (size_t)scenario_number(card_in_use, "memory_bytes"))
        return CUDA_ERROR_OUT_OF_MEMORY;
    allocated += bytesize;
    *dptr = (uintptr_t)allocate(bytesize);
    return CUDA_SUCCESS;
}

MOCK_EXPORT CUresult cuMemAllocHost(void **pp, size_t bytesize)
{
    CHECKED(enter("cuMemAllocHost"));
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&lock);
    *pp = allocate(bytesize);
    return CUDA_SUCCESS;
}

MOCK_EXPORT CUresult cuMemFreeHost(void *p)
{
    CHECKED(enter("cuMemFreeHost"));
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&lock);
    return g_hash_table_remove(allocations, p) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

MOCK_EXPORT CUresult cuMemFree(CUdeviceptr dptr)
{
    CHECKED(enter("cuMemFree"));
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&lock);
    allocated -= GPOINTER_TO_SIZE(g_hash_table_lookup(allocations, (void *)dptr));
    return g_hash_table_remove(allocations, (void *)dptr) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/* The back end copies only to and from the start of a buffer. */
static int check_bounds(CUdeviceptr address, size_t size)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&lock);
    return size <= GPOINTER_TO_SIZE(g_hash_table_lookup(allocations, (void *)address))
               ? 0
               : CUDA_ERROR_INVALID_VALUE;
}

MOCK_EXPORT CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount,
                                       CUstream hStream)
{
    (void)hStream;
    CHECKED(enter("cuMemcpyHtoDAsync"));
    CHECKED(check_bounds(dstDevice, ByteCount));
    memcpy((void *)dstDevice, srcHost, ByteCount);
    return CUDA_SUCCESS;
}

MOCK_EXPORT CUresult cuMemcpyDtoHAsync(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount,
                                       CUstream hStream)
{
    (void)hStream;
    CHECKED(enter("cuMemcpyDtoHAsync"));
    CHECKED(check_bounds(srcDevice, ByteCount));
    memcpy(dstHost, (void *)srcDevice, ByteCount);
    return CUDA_SUCCESS;
}

/* Streams and events */

MOCK_EXPORT CUresult cuStreamCreate(CUstream *phStream, unsigned Flags)
{
    (void)Flags;
    *phStream = (CUstream)&handle;
    return (CUresult)enter("cuStreamCreate");
}

MOCK_EXPORT CUresult cuStreamSynchronize(CUstream hStream)
{
    (void)hStream;
    return (CUresult)enter("cuStreamSynchronize");
}

MOCK_EXPORT CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned Flags)
{
    (void)hStream, (void)hEvent, (void)Flags;
    return (CUresult)enter("cuStreamWaitEvent");
}

MOCK_EXPORT CUresult cuEventCreate(CUevent *phEvent, unsigned Flags)
{
    (void)Flags;
    CHECKED(enter("cuEventCreate"));
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&lock);
    *phEvent = allocate(sizeof **phEvent);
    **phEvent = (struct CUevent_st){0};
    return CUDA_SUCCESS;
}

MOCK_EXPORT CUresult cuEventRecord(CUevent hEvent, CUstream hStream)
{
    (void)hStream;
    *hEvent = (struct CUevent_st){.microseconds = g_get_monotonic_time()};
    return (CUresult)enter("cuEventRecord");
}

MOCK_EXPORT CUresult cuEventQuery(CUevent hEvent)
{
    CHECKED(enter("cuEventQuery"));
    bool seen = hEvent->seen;
    hEvent->seen = true;
    return seen ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

MOCK_EXPORT CUresult cuEventSynchronize(CUevent hEvent)
{
    hEvent->seen = true;
    return (CUresult)enter("cuEventSynchronize");
}

MOCK_EXPORT CUresult cuEventElapsedTime(float *pMilliseconds, CUevent hStart, CUevent hEnd)
{
    CHECKED(enter("cuEventElapsedTime"));
    *pMilliseconds = (float)(hEnd->microseconds - hStart->microseconds) / 1000;
    return hStart->microseconds && hEnd->microseconds ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

/* Kernels and graphs. The faults of cuLaunchKernel strike a graph's kernels too. */

static CUresult launch(struct run run)
{
    int fault = enter("cuLaunchKernel");
    if (fault == SCENARIO_WRONG)
        scenario_spoil(&run.arguments, sizeof run.arguments);
    else
        CHECKED(fault);
    if (!run.blocks[0] || !run.blocks[1] || !run.blocks[2] || MAX(run.blocks[1], run.blocks[2]) > 65535)
        return CUDA_ERROR_INVALID_VALUE;
    processor_run(&run);
    return CUDA_SUCCESS;
}

MOCK_EXPORT CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                                    unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
                                    unsigned sharedMemBytes, CUstream hStream, void **kernelParams,
                                    void **extra)
{
    (void)hStream;
    if (blockDimY != 1 || blockDimZ != 1 || sharedMemBytes || extra)
        return CUDA_ERROR_NOT_SUPPORTED;
    struct run run = {(struct kernel *)f, {gridDimX, gridDimY, gridDimZ}, blockDimX};
    processor_bind(&run, kernelParams);
    return launch(run);
}

MOCK_EXPORT CUresult cuGraphCreate(CUgraph *phGraph, unsigned flags)
{
    (void)flags;
    CHECKED(enter("cuGraphCreate"));
    *phGraph = g_new(struct CUgraph_st, 1);
    (*phGraph)->runs = g_array_new(FALSE, FALSE, sizeof(struct run));
    return CUDA_SUCCESS;
}

/* Nodes run in the order in which they were added, which every set of dependencies allows. */
MOCK_EXPORT CUresult cuGraphAddKernelNode(CUgraphNode *phGraphNode, CUgraph hGraph,
                                          const CUgraphNode *dependencies, size_t numDependencies,
                                          const CUDA_KERNEL_NODE_PARAMS *nodeParams)
{
    (void)dependencies, (void)numDependencies;
    struct run run = {(struct kernel *)nodeParams->func,
                      {nodeParams->gridDimX, nodeParams->gridDimY, nodeParams->gridDimZ},
                      nodeParams->blockDimX};
    processor_bind(&run, nodeParams->kernelParams);
    g_array_append_val(hGraph->runs, run);
    *phGraphNode = (CUgraphNode)&handle;
    return (CUresult)enter("cuGraphAddKernelNode");
}

MOCK_EXPORT CUresult cuGraphInstantiateWithFlags(CUgraphExec *phGraphExec, CUgraph hGraph,
                                                 unsigned long long flags)
{
    (void)flags;
    CHECKED(enter("cuGraphInstantiateWithFlags"));
    *phGraphExec = (CUgraphExec)g_array_copy(hGraph->runs);
    return CUDA_SUCCESS;
}

MOCK_EXPORT CUresult cuGraphUpload(CUgraphExec hGraphExec, CUstream hStream)
{
    (void)hGraphExec, (void)hStream;
    return (CUresult)enter("cuGraphUpload");
}

MOCK_EXPORT CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream)
{
    (void)hStream;
    const GArray *runs = (const GArray *)hGraphExec;
    for (unsigned i = 0; i < runs->len; i++)
        CHECKED(launch(g_array_index(runs, struct run, i)));
    return CUDA_SUCCESS;
}

MOCK_EXPORT CUresult cuGraphDestroy(CUgraph hGraph)
{
    g_array_unref(hGraph->runs);
    g_free(hGraph);
    return CUDA_SUCCESS;
}

MOCK_EXPORT CUresult cuGraphExecDestroy(CUgraphExec hGraphExec)
{
    g_array_unref((GArray *)hGraphExec);
    return CUDA_SUCCESS;
}
