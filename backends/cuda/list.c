/* The CUDA devices, and whether this build can use each. */

#include "backends/cuda/driver.h"
#include "backends/gpu/api.h"
#include "backends/gpu/names.h"

static const uint32_t architectures[] = {CUDA_ARCHS};
#define LEAST_CAPABILITY 50

static bool is_tegra(uint32_t capability)
{
    static const uint32_t tegras[] = {CUDA_TEGRAS};
    for (size_t i = 0; i < G_N_ELEMENTS(tegras); i++)
        if (tegras[i] == capability)
            return true;
    return false;
}

/* Machine code for x.y runs on every x.z from there up, except that a Tegra shares code with no other. */
static bool code_runs_on(uint32_t code, uint32_t card)
{
    return code == card || (code / 10 == card / 10 && code < card && !is_tegra(code) && !is_tegra(card));
}

/* Anything after the last architecture gets its PTX. */
static void judge(const struct driver *driver, struct device_info *info)
{
    uint32_t found = info->capability, lowest = MAX(architectures[0], LEAST_CAPABILITY);
    bool native = false;
    for (size_t i = 0; i < G_N_ELEMENTS(architectures); i++)
        native |= code_runs_on(architectures[i], found);
    info->from_ptx = !native && found > architectures[G_N_ELEMENTS(architectures) - 1];
    int needed = info->from_ptx ? CUDA_VERSION : CUDA_VERSION / 1000 * 1000;
    if (found < lowest)
        g_snprintf(
            info->refusal, sizeof info->refusal,
            "compute capability %u.%u is below %u.%u, the lowest that this build (CUDA %d) has code for",
            found / 10, found % 10, lowest / 10, lowest % 10, CUDA_VERSION / 1000);
    else if (!native && !info->from_ptx)
        g_snprintf(info->refusal, sizeof info->refusal, "this build has no code for compute capability %u.%u",
                   found / 10, found % 10);
    else if (driver->version < needed)
        g_snprintf(info->refusal, sizeof info->refusal,
                   "driver %s supports CUDA %d.%d, and this build%s needs a driver for CUDA %d.%d",
                   driver->release, driver->version / 1000, driver->version % 1000 / 10,
                   info->from_ptx ? "'s PTX" : "", needed / 1000, needed % 1000 / 10);
    else if (driver->missing)
        g_snprintf(info->refusal, sizeof info->refusal, "driver %s lacks %s, which this build needs",
                   driver->release, driver->missing);
}

static uint32_t attribute(const struct driver *driver, CUdevice device, CUdevice_attribute which)
{
    int value = 0;
    return driver->cuDeviceGetAttribute(&value, which, device) == CUDA_SUCCESS ? (uint32_t)MAX(value, 0) : 0;
}

static bool describe(const struct driver *driver, struct device_info *info, GError **error)
{
    CUdevice device;
    CUuuid uuid;
    size_t memory = 0;
    if (!driver_check(driver, driver->cuDeviceGet(&device, (int)info->index), "finding a device", error) ||
        !driver_check(driver, driver->cuDeviceGetName(info->name, sizeof info->name, device),
                      "naming a device", error))
        return false;
    if (driver->cuDeviceGetUuid(&uuid, device) == CUDA_SUCCESS)
        names_set_uuid(info, (const uint8_t *)uuid.bytes);
    if (driver->cuDeviceGetPCIBusId(info->pci, sizeof info->pci, device) != CUDA_SUCCESS)
        info->pci[0] = '\0';
    for (char *digit = info->pci; *digit; digit++)
        *digit = g_ascii_tolower(*digit);
    if (driver->cuDeviceTotalMem(&memory, device) == CUDA_SUCCESS)
        info->memory_bytes = memory;
    g_strlcpy(info->vendor, "NVIDIA", sizeof info->vendor);
    g_strlcpy(info->driver, driver->release, sizeof info->driver);
    info->api_version = (uint32_t)driver->version;
    info->capability = 10 * attribute(driver, device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                       attribute(driver, device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    info->units = attribute(driver, device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    info->clock_mhz = attribute(driver, device, CU_DEVICE_ATTRIBUTE_CLOCK_RATE) / 1000;
    judge(driver, info);
    return true;
}

GArray *gpu_list(GError **error)
{
    struct driver driver;
    int count = 0;
    if (!driver_load(&driver, error) ||
        !driver_check(&driver, driver.cuDeviceGetCount(&count), "counting CUDA devices", error))
        return NULL;
    g_autoptr(GArray) list = g_array_new(FALSE, FALSE, sizeof(struct device_info));
    for (int i = 0; i < count; i++) {
        struct device_info info = {.index = (uint32_t)i, .index_in_platform = (uint32_t)i};
        if (!describe(&driver, &info, error))
            return NULL;
        g_array_append_val(list, info);
    }
    return g_steal_pointer(&list);
}
