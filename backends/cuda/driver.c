#include "backends/cuda/driver.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"

/* A call's first version stands in where the driver is older than the header. */
static void *find_call(struct driver *driver, void *library, const char *symbol, const char *first_version)
{
    void *call = dlsym(library, symbol);
    if (!call &&
        (strcmp(first_version, "cuEventElapsedTime") == 0 || strcmp(first_version, "cuDeviceGetUuid") == 0))
        call = dlsym(library, first_version);
    if (!call && !driver->missing)
        driver->missing = symbol;
    return call;
}

/* The library's real name ends in the driver's release, which no call gives. */
static void find_release(struct driver *driver)
{
    Dl_info info;
    g_autofree char *path = dladdr((void *)driver->cuInit, &info) ? realpath(info.dli_fname, NULL) : NULL;
    const char *suffix = path ? g_strrstr(path, ".so.") : NULL;
    if (suffix && strchr(suffix + 4, '.'))
        g_strlcpy(driver->release, suffix + 4, sizeof driver->release);
    else
        g_snprintf(driver->release, sizeof driver->release, "CUDA %d.%d", driver->version / 1000,
                   driver->version % 1000 / 10);
}

bool driver_load(struct driver *driver, GError **error)
{
    *driver = (struct driver){0};
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return error_set(error, ERROR_DEVICE, "no NVIDIA driver: %s", dlerror());
#define DRIVER_FIND(name) driver->name = find_call(driver, library, G_STRINGIFY(name), #name);
    DRIVER_CALLS(DRIVER_FIND)
    if (!driver->cuInit || !driver->cuDriverGetVersion || !driver->cuGetErrorName ||
        !driver->cuDeviceGetCount || !driver->cuDeviceGet || !driver->cuDeviceGetName ||
        !driver->cuDeviceGetUuid || !driver->cuDeviceGetPCIBusId || !driver->cuDeviceGetAttribute ||
        !driver->cuDeviceTotalMem)
        return error_set(error, ERROR_DEVICE, "the NVIDIA driver is too old: it lacks %s", driver->missing);
    if (!driver_check(driver, driver->cuInit(0), "starting the NVIDIA driver", error) ||
        !driver_check(driver, driver->cuDriverGetVersion(&driver->version), "asking the driver's version",
                      error))
        return false;
    find_release(driver);
    return true;
}

bool driver_check(const struct driver *driver, CUresult result, const char *action, GError **error)
{
    if (result == CUDA_SUCCESS)
        return true;
    const char *name = NULL;
    if (driver->cuGetErrorName(result, &name) != CUDA_SUCCESS)
        name = "unknown";
    if (result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
        return error_set(
            error, ERROR_DEVICE,
            "%s: CUDA error %d (%s): driver %s supports CUDA %d.%d, and this build's PTX needs %d.%d", action,
            result, name, driver->release, driver->version / 1000, driver->version % 1000 / 10,
            CUDA_VERSION / 1000, CUDA_VERSION % 1000 / 10);
    return error_set(error, result == CUDA_ERROR_OUT_OF_MEMORY ? ERROR_DEVICE_MEMORY : ERROR_DEVICE,
                     "%s: CUDA error %d (%s)", action, result, name);
}
