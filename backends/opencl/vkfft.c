/* VkFFT, for the lengths that our own transform does not cover. Its header is slow to compile, so this is the
 * only file that includes it. */

#include "backends/opencl/context.h"
#include "common/error.h"

/* VkFFT fills whatever local memory a device has, and takes no limit. PoCL offers a processor's whole cache,
 * and then overflows its stack with so large a work-group. This is as much as GPUs have. */
#define LOCAL_BYTES_LIMIT ((cl_ulong)128 << 10)

static cl_int get_limited_info(cl_device_id device, cl_device_info which, size_t size, void *value,
                               size_t *given)
{
    cl_int status = clGetDeviceInfo(device, which, size, value, given);
    if (status == CL_SUCCESS && value && which == CL_DEVICE_LOCAL_MEM_SIZE)
        *(cl_ulong *)value = MIN(*(cl_ulong *)value, LOCAL_BYTES_LIMIT);
    return status;
}

/* VkFFT says only which step failed, so the driver's own reason is noted on the way. */
static _Thread_local cl_int driver_failure;

static cl_int noted(cl_int status)
{
    if (status != CL_SUCCESS)
        driver_failure = status;
    return status;
}

static cl_mem create_noted_buffer(cl_context context, cl_mem_flags flags, size_t size, void *host,
                                  cl_int *status)
{
    cl_mem buffer = clCreateBuffer(context, flags, size, host, status);
    noted(context_allocation_status(*status));
    return buffer;
}

#define clGetDeviceInfo get_limited_info
#define clCreateBuffer create_noted_buffer
#define clEnqueueWriteBuffer(...) noted(context_allocation_status(clEnqueueWriteBuffer(__VA_ARGS__)))
#define clEnqueueNDRangeKernel(...) noted(clEnqueueNDRangeKernel(__VA_ARGS__))
#define clBuildProgram(...) noted(clBuildProgram(__VA_ARGS__))
#define VKFFT_BACKEND 3
#include <vkFFT.h>

const char gpu_library_name[] = "VkFFT";

/* VkFFT keeps pointers to the buffer's handle and size. */
struct gpu_fft {
    VkFFTApplication application;
    cl_mem buffer;
    uint64_t bytes;
};

static bool check(VkFFTResult result, const char *action, GError **error)
{
    cl_int status = driver_failure;
    driver_failure = CL_SUCCESS;
    if (result != VKFFT_SUCCESS && status != CL_SUCCESS)
        return context_check(status, action, error);
    enum error_kind kind = result == VKFFT_ERROR_MALLOC_FAILED                          ? ERROR_DEVICE_MEMORY
                           : result / 1000 == VKFFT_ERROR_UNSUPPORTED_FFT_LENGTH / 1000 ? ERROR_UNSUPPORTED
                                                                                        : ERROR_DEVICE;
    return result == VKFFT_SUCCESS || error_set(error, kind, "%s: VkFFT error %d", action, result);
}

static bool transform(struct gpu_fft *fft, cl_command_queue *queue, GError **error)
{
    return check(VkFFTAppend(&fft->application, -1, &(VkFFTLaunchParams){.commandQueue = queue}),
                 "transforming", error);
}

bool gpu_fft_run_aside(struct gpu *gpu, struct gpu_fft *fft, GError **error)
{
    return transform(fft, &gpu->aside, error) && queue_drain_aside(gpu, "transforming", error);
}

struct gpu_fft *gpu_fft_create(struct gpu *gpu, uint32_t points, struct gpu_buffer *buffer, GError **error)
{
    g_autofree struct gpu_fft *fft = g_new0(struct gpu_fft, 1);
    fft->buffer = (cl_mem)buffer;
    fft->bytes = 2 * sizeof(float) * points;
    /* Its plans stay out of our cache: VkFFT saves compiled code as text, and so cannot load a binary. */
    VkFFTConfiguration configuration = {
        .FFTdim = 1,
        .size = {points},
        .platform = &gpu->platform,
        .device = &gpu->device,
        .context = &gpu->context,
        .buffer = &fft->buffer,
        .bufferSize = &fft->bytes,
        .makeForwardPlanOnly = 1,
        .useLUT = 1, /* the hardware's sine is too rough beside a bright signal */
    };
    if (!check(initializeVkFFT(&fft->application, configuration), "planning the transform", error))
        return NULL;
    if (gpu_fft_run_aside(gpu, fft, error))
        return g_steal_pointer(&fft);
    deleteVkFFT(&fft->application);
    return NULL;
}

void gpu_fft_destroy(struct gpu *gpu G_GNUC_UNUSED, struct gpu_fft *fft)
{
    deleteVkFFT(&fft->application);
    g_free(fft);
}

void gpu_fft_run(struct gpu *gpu, struct gpu_fft *fft)
{
    if (!gpu->failure && transform(fft, &gpu->lanes[0], &gpu->failure))
        queue_mark(gpu, gpu_library_name, 0, false, NULL);
}
