/* Opening an OpenCL device, and its memory. */

#include "backends/opencl/context.h"

#include <string.h>

#include "common/error.h"

const char gpu_backend_name[] = "opencl";

bool context_check(cl_int status, const char *action, GError **error)
{
    if (status == CL_SUCCESS)
        return true;
    if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY)
        return error_set(error, ERROR_DEVICE_MEMORY, "%s: the device is out of memory (OpenCL error %d)",
                         action, status);
    if (status == CL_INVALID_BUFFER_SIZE)
        return error_set(error, ERROR_UNSUPPORTED, "%s: more than the device allows at once", action);
    return error_set(error, ERROR_DEVICE, "%s: OpenCL error %d", action, status);
}

cl_int context_allocation_status(cl_int status)
{
    return status == CL_OUT_OF_RESOURCES ? CL_MEM_OBJECT_ALLOCATION_FAILURE : status;
}

static void read_facts(struct gpu *gpu, struct gpu_facts *facts)
{
    g_autofree char *extensions = list_device_text(gpu->device, CL_DEVICE_EXTENSIONS);
    g_autofree char *name = list_device_text(gpu->device, CL_DEVICE_NAME);
    g_autofree char *version = list_device_text(gpu->device, CL_DEVICE_VERSION);
    g_autofree char *driver = list_device_text(gpu->device, CL_DRIVER_VERSION);
    gpu->identity = g_strjoin("\n", name, version, driver, extensions, NULL);
    cl_device_type type = 0;
    cl_uint nvidia_major = 0, half_width = 0;
    clGetDeviceInfo(gpu->device, CL_DEVICE_PLATFORM, sizeof gpu->platform, &gpu->platform, NULL);
    clGetDeviceInfo(gpu->device, CL_DEVICE_TYPE, sizeof type, &type, NULL);
    clGetDeviceInfo(gpu->device, CL_DEVICE_LOCAL_MEM_SIZE, sizeof gpu->shared_bytes, &gpu->shared_bytes,
                    NULL);
    clGetDeviceInfo(gpu->device, CL_DEVICE_GLOBAL_MEM_SIZE, sizeof facts->memory_bytes, &facts->memory_bytes,
                    NULL);
    clGetDeviceInfo(gpu->device, CL_DEVICE_MAX_COMPUTE_UNITS, sizeof facts->units, &facts->units, NULL);
    clGetDeviceInfo(gpu->device, CL_DEVICE_NATIVE_VECTOR_WIDTH_HALF, sizeof half_width, &half_width, NULL);
    if (strstr(extensions, "cl_nv_device_attribute_query"))
        clGetDeviceInfo(gpu->device, DEVICE_CAPABILITY_MAJOR_NV, sizeof nvidia_major, &nvidia_major, NULL);
    facts->is_cpu = (type & CL_DEVICE_TYPE_CPU) != 0;
    /* NVIDIA's compiler takes PTX, and so gives both. Elsewhere the screen needs halves with subnormals. */
    cl_device_fp_config half = 0;
    if (strstr(extensions, "cl_khr_fp16"))
        clGetDeviceInfo(gpu->device, DEVICE_HALF_FP_CONFIG, sizeof half, &half, NULL);
    cl_device_fp_config wanted = CL_FP_DENORM | CL_FP_ROUND_TO_NEAREST | CL_FP_INF_NAN | CL_FP_FMA;
    facts->has_clock = nvidia_major > 0;
    facts->fast_half =
        nvidia_major ? nvidia_major >= 7 : !facts->is_cpu && half_width > 0 && (half & wanted) == wanted;
    /* Without the extension they are emulated. */
    facts->has_half = facts->fast_half || (!nvidia_major && (facts->is_cpu || half == 0));
    /* No extension names that mode, but every chip with matrix units has it. */
    gpu->has_large_registers = strstr(extensions, "cl_intel_subgroup_matrix_multiply_accumulate") != NULL;
    facts->costly_launches = true;
}

/* Drivers pin what they allocate for mapping, and only then do transfers run without the host. */
bool gpu_pin(struct gpu *gpu, struct gpu_pinned *pinned, size_t bytes, GError **error)
{
    g_autofree char *action = g_strdup_printf("pinning %.0f MB of the host's memory", 1e-6 * (double)bytes);
    cl_int status;
    *pinned = (struct gpu_pinned){
        .handle = clCreateBuffer(gpu->context, CL_MEM_ALLOC_HOST_PTR, bytes, NULL, &status)};
    if (status == CL_SUCCESS)
        pinned->data = clEnqueueMapBuffer(gpu->aside, pinned->handle, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0,
                                          bytes, 0, NULL, NULL, &status);
    return context_check(context_allocation_status(status), action, error);
}

void gpu_unpin(struct gpu *gpu, const struct gpu_pinned *pinned)
{
    if (pinned->data)
        clEnqueueUnmapMemObject(gpu->aside, pinned->handle, pinned->data, 0, NULL, NULL);
    gpu_free(gpu, pinned->handle);
}

static bool create_slot(struct gpu *gpu, struct slot *slot, GError **error)
{
    size_t size = sizeof *slot->request + sizeof *slot->reply;
    if (!gpu_pin(gpu, &slot->pinned, size, error))
        return false;
    slot->request = memset(slot->pinned.data, 0, size);
    slot->reply = (struct reply *)(slot->request + 1);
    return true;
}

static bool create_context(struct gpu *gpu, GError **error)
{
    const char *action = "creating an OpenCL context";
    cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)gpu->platform, 0};
    cl_int status;
    gpu->context = clCreateContext(properties, 1, &gpu->device, NULL, NULL, &status);
    if (status == CL_SUCCESS)
        gpu->aside = clCreateCommandQueue(gpu->context, gpu->device, 0, &status);
    for (uint32_t i = 0; status == CL_SUCCESS && i < LANE_LIMIT; i++)
        gpu->lanes[i] =
            clCreateCommandQueue(gpu->context, gpu->device, i ? 0 : CL_QUEUE_PROFILING_ENABLE, &status);
    /* Drivers also give this code for a card that they cannot start at all, which no waiting would cure. */
    bool made = status == CL_OUT_OF_HOST_MEMORY
                    ? error_set(error, ERROR_DEVICE, "%s: OpenCL error %d", action, status)
                    : context_check(status, action, error);
    for (uint32_t i = 0; made && i < BACKEND_QUEUE_DEPTH; i++)
        made = create_slot(gpu, &gpu->slots[i], error);
    return made;
}

static void release_program(void *program)
{
    clReleaseProgram(program);
}

static void release_kernel(void *kernel)
{
    clReleaseKernel(((struct gpu_kernel *)kernel)->for_turns);
    g_free(kernel);
}

struct gpu *gpu_open(uint32_t index, const char *cache_dir, struct gpu_facts *facts, GError **error)
{
    g_autoptr(GArray) devices = list_devices(error);
    if (!devices)
        return NULL;
    if (index >= devices->len) {
        error_set(error, ERROR_DEVICE, "OpenCL has no device %u", index);
        return NULL;
    }
    struct gpu *gpu = g_new0(struct gpu, 1);
    gpu->device = g_array_index(devices, cl_device_id, index);
    gpu->cache_dir = g_strdup(cache_dir);
    g_mutex_init(&gpu->lock);
    gpu->programs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, release_program);
    gpu->kernels = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, release_kernel);
    for (uint32_t i = 0; i < BACKEND_QUEUE_DEPTH; i++) {
        gpu->slots[i].marks = g_ptr_array_new();
        gpu->slots[i].spans = g_array_new(FALSE, FALSE, sizeof(struct gpu_span));
    }
    read_facts(gpu, facts);
    if (create_context(gpu, error))
        return gpu;
    gpu_close(gpu);
    return NULL;
}

static void release_queue(cl_command_queue queue)
{
    if (queue) {
        clFinish(queue);
        clReleaseCommandQueue(queue);
    }
}

void gpu_close(struct gpu *gpu)
{
    for (uint32_t i = 0; i < LANE_LIMIT; i++)
        release_queue(gpu->lanes[i]);
    for (struct slot *slot = gpu->slots; slot < gpu->slots + BACKEND_QUEUE_DEPTH; slot++) {
        queue_forget(slot);
        g_ptr_array_unref(slot->marks);
        g_array_unref(slot->spans);
        gpu_unpin(gpu, &slot->pinned);
    }
    release_queue(gpu->aside);
    g_hash_table_unref(gpu->kernels);
    g_hash_table_unref(gpu->programs);
    if (gpu->context)
        clReleaseContext(gpu->context);
    g_clear_error(&gpu->failure);
    g_mutex_clear(&gpu->lock);
    g_free(gpu->cache_dir);
    g_free(gpu->identity);
    g_free(gpu);
}

/* Drivers allocate at first use. A small write makes that now, while the task can still wait its turn. */
struct gpu_buffer *gpu_allocate(struct gpu *gpu, size_t bytes, GError **error)
{
    g_autofree char *action = g_strdup_printf("allocating %.0f MB on the device", 1e-6 * (double)bytes);
    cl_int status;
    cl_mem buffer = clCreateBuffer(gpu->context, CL_MEM_READ_WRITE, bytes, NULL, &status);
    if (!context_check(context_allocation_status(status), action, error))
        return NULL;
    status = clEnqueueWriteBuffer(gpu->aside, buffer, CL_TRUE, 0, sizeof status, &(cl_int){0}, 0, NULL, NULL);
    if (context_check(context_allocation_status(status), action, error))
        return (struct gpu_buffer *)buffer;
    clReleaseMemObject(buffer);
    return NULL;
}

void gpu_free(struct gpu *gpu G_GNUC_UNUSED, struct gpu_buffer *buffer)
{
    if (buffer)
        clReleaseMemObject((cl_mem)buffer);
}

bool gpu_write(struct gpu *gpu, struct gpu_buffer *buffer, const void *data, size_t bytes, GError **error)
{
    const char *action = "copying to the device";
    return context_check(
               clEnqueueWriteBuffer(gpu->aside, (cl_mem)buffer, CL_FALSE, 0, bytes, data, 0, NULL, NULL),
               action, error) &&
           queue_drain_aside(gpu, action, error);
}

bool gpu_read(struct gpu *gpu, struct gpu_buffer *buffer, void *data, size_t bytes, GError **error)
{
    const char *action = "copying from the device";
    return context_check(
               clEnqueueReadBuffer(gpu->aside, (cl_mem)buffer, CL_FALSE, 0, bytes, data, 0, NULL, NULL),
               action, error) &&
           queue_drain_aside(gpu, action, error);
}
