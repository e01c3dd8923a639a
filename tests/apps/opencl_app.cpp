/* A BOINC application that compiles and runs a kernel on the OpenCL device that BOINC's library picks for it,
 * and writes the device's name and the answer to "out". A task for the processor takes the first device. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <boinc/boinc_api.h>
#include <boinc/boinc_opencl.h>

#include "tests/apps/app.h"

static cl_device_id find_device()
{
    APP_INIT_DATA data;
    boinc_get_init_data(data);
    cl_platform_id platform = nullptr;
    cl_device_id device = nullptr;
    if (data.gpu_type[0])
        boinc_get_opencl_ids(&device, &platform);
    else if (clGetPlatformIDs(1, &platform, nullptr) == CL_SUCCESS)
        clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr);
    return device;
}

static bool square_twelve(cl_device_id device, cl_int *answer)
{
    const char *source = "kernel void square(global int *x) { *x *= *x; }";
    size_t one = 1;
    *answer = 12;
    cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, nullptr);
    cl_program program = clCreateProgramWithSource(context, 1, &source, nullptr, nullptr);
    if (clBuildProgram(program, 1, &device, "", nullptr, nullptr) != CL_SUCCESS)
        return false;
    cl_kernel kernel = clCreateKernel(program, "square", nullptr);
    cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof *answer, answer, nullptr);
    return !clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffer) &&
           !clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &one, nullptr, 0, nullptr, nullptr) &&
           !clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof *answer, answer, 0, nullptr, nullptr);
}

int main()
{
    if (boinc_init() != 0)
        return 1;
    app_describe_slot();
    cl_device_id device = find_device();
    cl_int answer = 0;
    if (!device || !square_twelve(device, &answer))
        return boinc_finish(device ? 3 : 2);
    char name[256] = "";
    clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name, name, nullptr);
    app_say("device %s\nanswer %d\n", name, answer);
    return boinc_finish(0);
}
