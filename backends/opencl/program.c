/* Compiling kernels, once for each device and driver. */

#include <string.h>

#include "backends/gpu/names.h"
#include "backends/opencl/context.h"
#include "backends/opencl/source.h"
#include "common/error.h"

static cl_program load_compiled(struct gpu *gpu, const char *key)
{
    g_autoptr(GBytes) code = cache_load(gpu, key);
    if (!code)
        return NULL;
    size_t size;
    const unsigned char *data = g_bytes_get_data(code, &size);
    cl_program program = clCreateProgramWithBinary(gpu->context, 1, &gpu->device, &size, &data, NULL, NULL);
    if (program && clBuildProgram(program, 1, &gpu->device, "", NULL, NULL) != CL_SUCCESS)
        g_clear_pointer(&program, clReleaseProgram);
    return program;
}

static void store_compiled(struct gpu *gpu, const char *key, cl_program program)
{
    size_t size = 0;
    if (!gpu->cache_dir ||
        clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL) != CL_SUCCESS)
        return;
    g_autofree unsigned char *code = g_malloc(size);
    if (size && clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof code, &code, NULL) == CL_SUCCESS)
        cache_store(gpu, key, code, size);
}

#define OPTIONS "-cl-std=CL1.2 -w"

/* Intel's compiler gives each half a register of its own, so the screen's transform needs over 128. */
static const char *options_for(const struct gpu *gpu, const char *name)
{
    struct kernel_name parsed = names_parse_kernel(name);
    bool transforms =
        g_strv_contains((const char *[]){"columns", "rows", "split", "zoom", NULL}, parsed.entry);
    return gpu->has_large_registers && parsed.screen && transforms ? OPTIONS " -cl-intel-256-GRF-per-thread"
                                                                   : OPTIONS;
}

static cl_program compile(struct gpu *gpu, const char *text, const char *name, GError **error)
{
    cl_int status;
    cl_program program = clCreateProgramWithSource(gpu->context, 1, &text, NULL, &status);
    if (!context_check(status, "compiling the kernels", error))
        return NULL;
    status = clBuildProgram(program, 1, &gpu->device, options_for(gpu, name), NULL, NULL);
    if (status == CL_SUCCESS)
        return program;
    size_t size = 0;
    clGetProgramBuildInfo(program, gpu->device, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    g_autofree char *log = g_malloc0(size + 1);
    clGetProgramBuildInfo(program, gpu->device, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    error_set(error, status == CL_OUT_OF_HOST_MEMORY ? ERROR_DEVICE_MEMORY : ERROR_DEVICE,
              "compiling %s: OpenCL error %d: %.400s", name, status,
              g_strdelimit(g_strstrip(log), "\n", ' '));
    clReleaseProgram(program);
    return NULL;
}

static cl_program find_program(struct gpu *gpu, const char *name, GError **error)
{
    g_autofree char *text = source_of_kernel(name);
    if (!text) {
        error_set(error, ERROR_DEVICE, "no file in backends/opencl/source.c defines the kernel %s", name);
        return NULL;
    }
    cl_program program = g_hash_table_lookup(gpu->programs, text);
    if (program)
        return program;
    g_autofree char *key = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
    program = load_compiled(gpu, key);
    if (!program) {
        program = compile(gpu, text, name, error);
        if (!program)
            return NULL;
        store_compiled(gpu, key, program);
    }
    g_hash_table_insert(gpu->programs, g_steal_pointer(&text), program);
    return program;
}

static struct gpu_kernel *create_kernel(struct gpu *gpu, const char *name, uint32_t threads, GError **error)
{
    cl_program program = find_program(gpu, name, error);
    if (!program)
        return NULL;
    cl_int status;
    cl_kernel made = clCreateKernel(program, name, &status);
    if (!context_check(status, name, error))
        return NULL;
    size_t most_threads = 0;
    cl_ulong shared_bytes = 0;
    clGetKernelWorkGroupInfo(made, gpu->device, CL_KERNEL_WORK_GROUP_SIZE, sizeof most_threads, &most_threads,
                             NULL);
    clGetKernelWorkGroupInfo(made, gpu->device, CL_KERNEL_LOCAL_MEM_SIZE, sizeof shared_bytes, &shared_bytes,
                             NULL);
    if (most_threads < threads || shared_bytes > gpu->shared_bytes) {
        clReleaseKernel(made);
        error_set(error, ERROR_UNSUPPORTED, "the device cannot hold %u items of the kernel %s", threads,
                  name);
        return NULL;
    }
    return g_memdup2(&(struct gpu_kernel){program, g_strdup(name), made}, sizeof(struct gpu_kernel));
}

/* Callers compile one at a time, under the job pool's lock. Ours is not held meanwhile, so that the thread
 * that gives turns still finds its kernels. */
struct gpu_kernel *gpu_kernel(struct gpu *gpu, const char *name, uint32_t threads, GError **error)
{
    g_mutex_lock(&gpu->lock);
    struct gpu_kernel *kernel = g_hash_table_lookup(gpu->kernels, name);
    g_mutex_unlock(&gpu->lock);
    if (kernel)
        return kernel;
    kernel = create_kernel(gpu, name, threads, error);
    if (kernel) {
        g_mutex_lock(&gpu->lock);
        g_hash_table_insert(gpu->kernels, kernel->name, kernel);
        g_mutex_unlock(&gpu->lock);
    }
    return kernel;
}
