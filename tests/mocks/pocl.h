/* PoCL, reached past the ICD loader, which a test has pointed at our own mock. */
#pragma once

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl_icd.h>
#include <dlfcn.h>

#include "tests/mocks/scenario.h"

struct pocl {
    const cl_icd_dispatch *calls;
    cl_device_id device;
};

static inline bool pocl_load(struct pocl *pocl)
{
    void *library = dlopen(scenario_text(SCENARIO_DRIVER, "pocl"), RTLD_NOW | RTLD_LOCAL);
    void *(*find)(const char *) = library ? dlsym(library, "clGetExtensionFunctionAddress") : NULL;
    clIcdGetPlatformIDsKHR_fn list = find ? find("clIcdGetPlatformIDsKHR") : NULL;
    cl_platform_id platform;
    if (!list || list(1, &platform, NULL) != CL_SUCCESS)
        return false;
    pocl->calls = *(const cl_icd_dispatch **)platform; /* every object starts with its table */
    return pocl->calls->clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &pocl->device, NULL) == CL_SUCCESS;
}
