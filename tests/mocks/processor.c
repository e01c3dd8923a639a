#include "tests/mocks/processor.h"

#include <string.h>

#include "backends/opencl/source.h"
#include "tests/mocks/pocl.h"

struct kernel {
    cl_kernel handle;
    cl_uint buffers;
};

static GMutex building, running;
static struct pocl pocl;
static cl_context context;
static cl_command_queue queue;
static GHashTable *programs, *kernels;

static void require(cl_int status, const char *action)
{
    if (status != CL_SUCCESS)
        g_error("mock CUDA driver: %s: PoCL gave error %d", action, status);
}

static void start(void)
{
    cl_int status = pocl_load(&pocl) ? CL_SUCCESS : CL_DEVICE_NOT_FOUND;
    require(status, "loading");
    context = pocl.calls->clCreateContext(NULL, 1, &pocl.device, NULL, NULL, &status);
    require(status, "creating a context");
    queue = pocl.calls->clCreateCommandQueue(context, pocl.device, 0, &status);
    require(status, "creating a queue");
    programs = g_hash_table_new(g_str_hash, g_str_equal);
    kernels = g_hash_table_new(g_str_hash, g_str_equal);
}

static cl_program program_of(const char *name)
{
    g_autofree char *text = source_of_kernel(name);
    require(text ? CL_SUCCESS : CL_INVALID_KERNEL_NAME, name);
    cl_program program = g_hash_table_lookup(programs, text);
    if (program)
        return program;
    cl_int status;
    program = pocl.calls->clCreateProgramWithSource(context, 1, (const char **)&text, NULL, &status);
    require(status, name);
    /* The OpenCL back end's options, so that PoCL's cache serves both. */
    require(pocl.calls->clBuildProgram(program, 1, &pocl.device, "-cl-std=CL1.2 -w", NULL, NULL), name);
    g_hash_table_insert(programs, g_steal_pointer(&text), program);
    return program;
}

struct kernel *processor_kernel(const char *name)
{
    g_mutex_lock(&building);
    if (!queue)
        start();
    struct kernel *kernel = g_hash_table_lookup(kernels, name);
    if (!kernel) {
        kernel = g_new0(struct kernel, 1);
        cl_int status;
        kernel->handle = pocl.calls->clCreateKernel(program_of(name), name, &status);
        require(status, name);
        require(pocl.calls->clGetKernelInfo(kernel->handle, CL_KERNEL_NUM_ARGS, sizeof kernel->buffers,
                                            &kernel->buffers, NULL),
                name);
        kernel->buffers--;
        g_assert(kernel->buffers <= PROCESSOR_BUFFER_LIMIT);
        g_hash_table_insert(kernels, g_strdup(name), kernel);
    }
    g_mutex_unlock(&building);
    return kernel;
}

void processor_bind(struct run *run, void *const *parameters)
{
    memcpy(&run->arguments, parameters[0], sizeof run->arguments);
    for (cl_uint i = 0; i < run->kernel->buffers; i++)
        memcpy(&run->buffers[i], parameters[1 + i], sizeof run->buffers[i]);
}

void processor_run(const struct run *run)
{
    cl_kernel kernel = run->kernel->handle;
    size_t local[3] = {run->threads, 1, 1};
    size_t global[3] = {(size_t)run->blocks[0] * run->threads, run->blocks[1], run->blocks[2]};
    g_mutex_lock(&running);
    require(pocl.calls->clSetKernelArg(kernel, 0, sizeof run->arguments, &run->arguments),
            "passing arguments");
    for (cl_uint i = 0; i < run->kernel->buffers; i++)
        require(pocl.calls->clSetKernelArgSVMPointer(kernel, 1 + i, run->buffers[i]), "passing a buffer");
    require(pocl.calls->clEnqueueNDRangeKernel(queue, kernel, 3, NULL, global, local, 0, NULL, NULL),
            "launching");
    require(pocl.calls->clFinish(queue), "running a kernel");
    g_mutex_unlock(&running);
}
