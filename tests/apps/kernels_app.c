/* An OpenCL program that knows nothing of pulsard: kernels_app SHAPE ROUNDS. It prints a checksum that
 * depends on the order of its launches, their number, and the least seconds that its kernels took by their
 * own events. Built with BY_DLOPEN, it is not linked with OpenCL. */
#define CL_TARGET_OPENCL_VERSION 200
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef BY_DLOPEN
#define CL(name) ((__typeof__(name) *)dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), #name))
#else
#define CL(name) name
#endif

enum { MOST = 4096, BURST = 4, STEPS = 1000000, THRONG = 5000 };

static cl_event events[MOST];
static int launches;

static void must(cl_int status)
{
    if (status != CL_SUCCESS) {
        printf("error %d\n", status);
        exit(1);
    }
}

static void launch(cl_command_queue queue, cl_kernel kernel, cl_event after)
{
    size_t one = 1;
    cl_uint steps = STEPS + launches % 2;
    must(launches == MOST || CL(clSetKernelArg)(kernel, 1, sizeof steps, &steps));
    must(CL(clEnqueueNDRangeKernel)(queue, kernel, 1, NULL, &one, NULL, after != NULL, after ? &after : NULL,
                                    &events[launches++]));
}

/* As if every launch were the quickest, so that a busy machine does not matter. */
static double kernel_seconds(void)
{
    cl_ulong least = CL_ULONG_MAX;
    for (int i = 0; i < launches; i++) {
        cl_ulong start = 0, end = 0;
        CL(clGetEventProfilingInfo)(events[i], CL_PROFILING_COMMAND_START, sizeof start, &start, NULL);
        CL(clGetEventProfilingInfo)(events[i], CL_PROFILING_COMMAND_END, sizeof end, &end, NULL);
        least = end - start < least ? end - start : least;
    }
    return (double)least * 1e-9 * launches;
}

static cl_command_queue make_queue(cl_context context, cl_device_id device, const char *shape)
{
    if (strcmp(shape, "unprofiled") == 0)
        return CL(clCreateCommandQueueWithProperties)(context, device, NULL, NULL);
    bool unordered = strcmp(shape, "unordered") == 0;
    return CL(clCreateCommandQueue)(
        context, device, CL_QUEUE_PROFILING_ENABLE | (unordered ? CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE : 0),
        NULL);
}

/* Queues a kernel that ends only when the flag is set, which works where the device is the processor. */
static void await_flag(cl_context context, cl_command_queue queue, cl_program program, volatile cl_int *flag)
{
    size_t one = 1;
    cl_kernel kernel = CL(clCreateKernel)(program, "await", NULL);
    cl_mem buffer = CL(clCreateBuffer)(context, CL_MEM_USE_HOST_PTR, sizeof *flag, (void *)flag, NULL);
    must(CL(clSetKernelArg)(kernel, 0, sizeof(cl_mem), &buffer));
    must(CL(clEnqueueNDRangeKernel)(queue, kernel, 1, NULL, &one, NULL, 0, NULL, NULL));
}

struct crowd {
    cl_command_queue queue;
    cl_kernel kernel;
};

/* Short launches with no events, and as many that the driver refuses. */
static void *throng(void *given)
{
    const struct crowd *crowd = given;
    size_t one = 1;
    for (cl_uint i = 0; i < 2 * THRONG; i++) {
        cl_int status =
            CL(clEnqueueNDRangeKernel)(crowd->queue, crowd->kernel, i % 2, NULL, &one, NULL, 0, NULL, NULL);
        must(status != (i % 2 ? CL_SUCCESS : CL_INVALID_WORK_DIMENSION));
    }
    return NULL;
}

static void throng_in_two_threads(struct crowd crowd)
{
    cl_uint steps = 100;
    pthread_t other;
    must(CL(clSetKernelArg)(crowd.kernel, 1, sizeof steps, &steps));
    must(pthread_create(&other, NULL, throng, &crowd));
    throng(&crowd);
    must(pthread_join(other, NULL));
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    const char *shape = argv[1];
    const char *text = "kernel void churn(global uint *x, uint steps) {"
                       "uint v = *x; while (steps--) v = v * 1664525 + (v >> 15) + 1; *x = v; }"
                       "kernel void await(volatile global int *flag) { while (!*flag) {} }";
    cl_platform_id platform;
    cl_device_id device;
    must(CL(clGetPlatformIDs)(1, &platform, NULL));
    must(CL(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    cl_context context = CL(clCreateContext)(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queues[2] = {make_queue(context, device, shape)};
    queues[1] = strcmp(shape, "queues") == 0 ? make_queue(context, device, shape) : queues[0];
    cl_program program = CL(clCreateProgramWithSource)(context, 1, &text, NULL, NULL);
    must(CL(clBuildProgram)(program, 1, &device, "", NULL, NULL));
    cl_kernel kernel = CL(clCreateKernel)(program, "churn", NULL);
    cl_uint value = 1;
    cl_mem buffer = CL(clCreateBuffer)(context, CL_MEM_COPY_HOST_PTR, sizeof value, &value, NULL);
    must(CL(clSetKernelArg)(kernel, 0, sizeof(cl_mem), &buffer));

    if (strcmp(shape, "threads") == 0)
        throng_in_two_threads((struct crowd){queues[0], kernel});

    static _Alignas(4096) volatile cl_int flag;
    bool awaiting = false;
    cl_event gate = strcmp(shape, "gated") == 0 ? CL(clCreateUserEvent)(context, NULL) : NULL;
    for (long round = strtol(argv[2], NULL, 10); round > 0; round--) {
        for (int i = 0; i < BURST; i++)
            launch(queues[i % 2], kernel, launches ? events[launches - 1] : gate);
        if (gate || awaiting || strcmp(shape, "deep") == 0)
            continue;
        must(CL(clFlush)(queues[0]));
        must(round % 2 ? CL(clFinish)(queues[1]) : CL(clWaitForEvents)(1, &events[launches - 1]));
        if (strcmp(shape, "pausing") == 0)
            usleep(30000);
        awaiting = strcmp(shape, "handshake") == 0;
        if (awaiting)
            await_flag(context, queues[0], program, &flag);
    }
    flag = 1;
    if (gate)
        must(CL(clSetUserEventStatus)(gate, CL_COMPLETE));
    must(CL(clEnqueueReadBuffer)(queues[1], buffer, CL_TRUE, 0, sizeof value, &value, 1,
                                 &events[launches - 1], NULL));
    printf("%08x %d %.6f\n", value, launches, kernel_seconds());
    fflush(stdout);
    if (strcmp(shape, "killed") == 0)
        raise(SIGKILL);
    return 0;
}
