/* Opening a CUDA device, and its memory and kernels. */

#include "backends/cuda/context.h"

#include <string.h>

#include "backends/gpu/names.h"
#include "common/embed.h"

/* Half precision is slow or absent before this capability, and the screen is built from here on. */
#define HALF_CAPABILITY 70

const char gpu_backend_name[] = "cuda";

EMBED(exact_code, "backends/cuda/exact.fatbin");
EMBED(screen_code, "backends/cuda/screen.fatbin");

static bool read_facts(struct gpu *gpu, struct gpu_facts *facts, GError **error)
{
    int major = 0, minor = 0, units = 0;
    size_t memory = 0;
    const char *action = "asking about the device";
    if (!CHECK(gpu, cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, gpu->device),
               action, error) ||
        !CHECK(gpu, cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, gpu->device),
               action, error) ||
        !CHECK(gpu, cuDeviceGetAttribute(&units, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, gpu->device),
               action, error) ||
        !CHECK(gpu, cuDeviceTotalMem(&memory, gpu->device), action, error))
        return false;
    static const uint32_t architectures[] = {CUDA_ARCHS};
    gpu->capability = (uint32_t)(10 * major + minor);
    bool halves = MIN(gpu->capability, architectures[G_N_ELEMENTS(architectures) - 1]) >= HALF_CAPABILITY;
    *facts = (struct gpu_facts){
        .memory_bytes = memory,
        .units = (uint32_t)units,
        .has_half = halves,
        .fast_half = halves,
        .has_clock = true,
    };
    return true;
}

static bool create_slot(struct gpu *gpu, struct slot *slot, GError **error)
{
    const char *action = "making room for batches";
    if (!CHECK(gpu, cuMemAllocHost((void **)&slot->request, sizeof *slot->request), action, error) ||
        !CHECK(gpu, cuMemAllocHost((void **)&slot->reply, sizeof *slot->reply), action, error))
        return false;
    memset(slot->request, 0, sizeof *slot->request);
    return CHECK(gpu, cuEventCreate(&slot->begun, CU_EVENT_DEFAULT), action, error) &&
           CHECK(gpu, cuEventCreate(&slot->ended, CU_EVENT_BLOCKING_SYNC), action, error);
}

static bool create_context(struct gpu *gpu, uint32_t index, struct gpu_facts *facts, GError **error)
{
    const char *action = "creating a CUDA context";
    /* The primary context, since cuFFT uses that one. */
    bool made =
        driver_load(&gpu->driver, error) &&
        CHECK(gpu, cuDeviceGet(&gpu->device, (int)index), action, error) && read_facts(gpu, facts, error) &&
        CHECK(gpu, cuDevicePrimaryCtxSetFlags(gpu->device, CU_CTX_SCHED_BLOCKING_SYNC), action, error) &&
        CHECK(gpu, cuDevicePrimaryCtxRetain(&gpu->context, gpu->device), action, error) &&
        context_enter(gpu, error) &&
        CHECK(gpu, cuStreamCreate(&gpu->aside, CU_STREAM_NON_BLOCKING), action, error) &&
        CHECK(gpu, cuEventCreate(&gpu->crossing, CU_EVENT_DISABLE_TIMING), action, error);
    for (uint32_t i = 0; made && i < LANE_LIMIT; i++)
        made = CHECK(gpu, cuStreamCreate(&gpu->lanes[i], CU_STREAM_NON_BLOCKING), action, error);
    for (uint32_t i = 0; made && i < BACKEND_QUEUE_DEPTH; i++)
        made = create_slot(gpu, &gpu->slots[i], error);
    return made;
}

struct gpu *gpu_open(uint32_t index, const char *cache_dir G_GNUC_UNUSED, struct gpu_facts *facts,
                     GError **error)
{
    struct gpu *gpu = g_new0(struct gpu, 1);
    g_mutex_init(&gpu->lock);
    for (uint32_t i = 0; i < BACKEND_QUEUE_DEPTH; i++) {
        gpu->slots[i].marks = g_ptr_array_new();
        gpu->slots[i].spans = g_array_new(FALSE, FALSE, sizeof(struct gpu_span));
    }
    if (create_context(gpu, index, facts, error))
        return gpu;
    gpu_close(gpu);
    return NULL;
}

/* Releasing the context frees its streams, events, modules and pinned memory. */
void gpu_close(struct gpu *gpu)
{
    if (gpu->context)
        gpu->driver.cuDevicePrimaryCtxRelease(gpu->device);
    for (uint32_t i = 0; i < BACKEND_QUEUE_DEPTH; i++) {
        g_ptr_array_unref(gpu->slots[i].marks);
        g_array_unref(gpu->slots[i].spans);
    }
    g_clear_error(&gpu->failure);
    g_mutex_clear(&gpu->lock);
    g_free(gpu);
}

struct gpu_buffer *gpu_allocate(struct gpu *gpu, size_t bytes, GError **error)
{
    CUdeviceptr address = 0;
    g_autofree char *action = g_strdup_printf("allocating %.0f MB on the device", 1e-6 * (double)bytes);
    if (!context_enter(gpu, error) || !CHECK(gpu, cuMemAlloc(&address, bytes), action, error))
        return NULL;
    return (struct gpu_buffer *)(uintptr_t)address;
}

void gpu_free(struct gpu *gpu, struct gpu_buffer *buffer)
{
    if (buffer && context_enter(gpu, NULL))
        gpu->driver.cuMemFree(ADDRESS(buffer));
}

bool gpu_pin(struct gpu *gpu, struct gpu_pinned *pinned, size_t bytes, GError **error)
{
    void *data = NULL;
    g_autofree char *action = g_strdup_printf("pinning %.0f MB of the host's memory", 1e-6 * (double)bytes);
    bool made = context_enter(gpu, error) && CHECK(gpu, cuMemAllocHost(&data, bytes), action, error);
    *pinned = (struct gpu_pinned){made ? data : NULL};
    return made;
}

void gpu_unpin(struct gpu *gpu, const struct gpu_pinned *pinned)
{
    if (pinned->data && context_enter(gpu, NULL))
        gpu->driver.cuMemFreeHost(pinned->data);
}

bool gpu_write(struct gpu *gpu, struct gpu_buffer *buffer, const void *data, size_t bytes, GError **error)
{
    const char *action = "copying to the device";
    return context_enter(gpu, error) &&
           CHECK(gpu, cuMemcpyHtoDAsync(ADDRESS(buffer), data, bytes, gpu->aside), action, error) &&
           CHECK(gpu, cuStreamSynchronize(gpu->aside), action, error);
}

bool gpu_read(struct gpu *gpu, struct gpu_buffer *buffer, void *data, size_t bytes, GError **error)
{
    const char *action = "copying from the device";
    return context_enter(gpu, error) &&
           CHECK(gpu, cuMemcpyDtoHAsync(data, ADDRESS(buffer), bytes, gpu->aside), action, error) &&
           CHECK(gpu, cuStreamSynchronize(gpu->aside), action, error);
}

struct gpu_kernel *gpu_kernel(struct gpu *gpu, const char *name, uint32_t threads G_GNUC_UNUSED,
                              GError **error)
{
    bool screen = names_parse_kernel(name).screen;
    CUfunction function = NULL;
    g_mutex_lock(&gpu->lock);
    bool found = context_enter(gpu, error) &&
                 (gpu->modules[screen] ||
                  CHECK(gpu, cuModuleLoadData(&gpu->modules[screen], screen ? screen_code : exact_code),
                        "loading the kernels", error)) &&
                 CHECK(gpu, cuModuleGetFunction(&function, gpu->modules[screen], name), name, error);
    g_mutex_unlock(&gpu->lock);
    return found ? (struct gpu_kernel *)function : NULL;
}
