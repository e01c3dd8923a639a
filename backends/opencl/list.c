/* The OpenCL devices of every platform, and whether each is good enough. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backends/gpu/names.h"
#include "backends/opencl/context.h"
#include "common/error.h"
#include "common/rusticl.h"

/* From cl_khr_device_uuid, cl_khr_pci_bus_info, and the two vendors' attribute queries. */
#define DEVICE_UUID 0x106A
#define DEVICE_PCI_BUS_INFO 0x410F
#define DEVICE_PCI_BUS_NV 0x4008
#define DEVICE_PCI_SLOT_NV 0x4009
#define DEVICE_PCI_DOMAIN_NV 0x400A
#define DEVICE_TOPOLOGY_AMD 0x4037
#define DEVICE_BOARD_NAME_AMD 0x4038

#define PLATFORM_LIMIT 32
#define DEVICE_LIMIT 256 /* on one platform */

#define QUERY(device, which, value)                                                                          \
    (clGetDeviceInfo(device, which, sizeof(value), &(value), NULL) == CL_SUCCESS)

GArray *list_devices(GError **error)
{
    cl_platform_id platforms[PLATFORM_LIMIT];
    cl_uint platform_count = 0;
    cl_int status = clGetPlatformIDs(PLATFORM_LIMIT, platforms, &platform_count);
    if (status != CL_SUCCESS || platform_count == 0) {
        error_set(error, ERROR_DEVICE,
                  "no OpenCL driver is installed (the loader found no platform: error %d)", status);
        return NULL;
    }
    GArray *all = g_array_new(FALSE, FALSE, sizeof(cl_device_id));
    for (cl_uint i = 0; i < MIN(platform_count, PLATFORM_LIMIT); i++) {
        cl_device_id devices[DEVICE_LIMIT];
        cl_uint count = 0;
        if (clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, DEVICE_LIMIT, devices, &count) == CL_SUCCESS)
            g_array_append_vals(all, devices, MIN(count, DEVICE_LIMIT));
    }
    return all;
}

char *list_device_text(cl_device_id device, cl_device_info which)
{
    size_t size = 0;
    if (clGetDeviceInfo(device, which, 0, NULL, &size) != CL_SUCCESS)
        size = 0;
    char *text = g_malloc0(size + 1);
    if (size)
        clGetDeviceInfo(device, which, size, text, NULL);
    return g_strstrip(text);
}

static void copy_text(cl_device_id device, cl_device_info which, char *to, size_t size)
{
    g_autofree char *text = list_device_text(device, which);
    if (text[0])
        g_strlcpy(to, text, size);
}

static void find_address(cl_device_id device, const char *extensions, struct device_info *info)
{
    cl_uint place[4] = {0}; /* domain, bus, device, function */
    uint8_t topology[24];   /* a type, which is 1 for PCI, and at the end bus, device and function */
    if (strstr(extensions, "cl_khr_pci_bus_info") && QUERY(device, DEVICE_PCI_BUS_INFO, place)) {
        /* already in that order */
    } else if (strstr(extensions, "cl_nv_device_attribute_query") &&
               QUERY(device, DEVICE_PCI_BUS_NV, place[1]) && QUERY(device, DEVICE_PCI_SLOT_NV, place[2])) {
        (void)QUERY(device, DEVICE_PCI_DOMAIN_NV, place[0]);
        place[3] = place[2] & 7;
        place[2] >>= 3;
    } else if (strstr(extensions, "cl_amd_device_attribute_query") &&
               QUERY(device, DEVICE_TOPOLOGY_AMD, topology) && topology[0] == 1) {
        for (size_t i = 1; i < 4; i++)
            place[i] = topology[20 + i];
    } else {
        return;
    }
    g_snprintf(info->pci, sizeof info->pci, "%04x:%02x:%02x.%x", place[0], place[1], place[2], place[3]);
}

/* "OpenCL 1.2 anything" is 1020. */
static uint32_t version_of(const char *text)
{
    char *next = NULL;
    uint32_t major = (uint32_t)strtoul(text + strcspn(text, "0123456789"), &next, 10);
    return 1000 * major + 10 * (*next == '.' ? (uint32_t)strtoul(next + 1, NULL, 10) : 0);
}

static void judge(cl_device_id device, struct device_info *info)
{
    cl_bool available = CL_FALSE, compiles = CL_FALSE;
    size_t threads = 0;
    (void)QUERY(device, CL_DEVICE_MAX_WORK_GROUP_SIZE, threads);
    if (info->api_version < 1020)
        g_snprintf(info->refusal, sizeof info->refusal, "it offers OpenCL %u.%u, and 1.2 or later is needed",
                   info->api_version / 1000, info->api_version % 1000 / 10);
    else if (!QUERY(device, CL_DEVICE_AVAILABLE, available) || !available)
        g_strlcpy(info->refusal, "its OpenCL driver says that it is not available", sizeof info->refusal);
    else if (!QUERY(device, CL_DEVICE_COMPILER_AVAILABLE, compiles) || !compiles)
        g_strlcpy(info->refusal, "its OpenCL driver has no compiler, and one is needed",
                  sizeof info->refusal);
    else if (threads < THREADS)
        g_snprintf(info->refusal, sizeof info->refusal, "its work-groups hold %zu items, and %d are needed",
                   threads, THREADS);
}

/* Each driver means something else by a compute unit. */
static uint32_t lanes_per_unit(cl_device_id device, const struct device_info *info)
{
    g_autofree char *vendor = g_ascii_strdown(info->vendor, -1);
    g_autofree char *chip = list_device_text(device, CL_DEVICE_NAME);
    if (strstr(vendor, "nvidia"))
        return 128;
    /* From RDNA (gfx1010) on, AMD's own drivers count pairs of units. */
    if (strstr(vendor, "amd") || strstr(vendor, "advanced micro"))
        return g_regex_match_simple("^gfx1[0-9]{3}", chip, G_REGEX_RAW, 0) ? 128 : 64;
    /* Intel's own driver counts execution units, and Mesa groups of up to 16 of them. */
    if (strstr(vendor, "intel"))
        return g_str_equal(info->platform, RUSTICL_PLATFORM) ? 128 : 8;
    return 32;
}

static void describe(cl_device_id device, struct device_info *info)
{
    g_autofree char *extensions = list_device_text(device, CL_DEVICE_EXTENSIONS);
    g_autofree char *version = list_device_text(device, CL_DEVICE_VERSION);
    copy_text(device, CL_DEVICE_NAME, info->name, sizeof info->name);
    if (strstr(extensions, "cl_amd_device_attribute_query"))
        copy_text(device, DEVICE_BOARD_NAME_AMD, info->name, sizeof info->name);
    copy_text(device, CL_DEVICE_VENDOR, info->vendor, sizeof info->vendor);
    copy_text(device, CL_DRIVER_VERSION, info->driver, sizeof info->driver);
    uint8_t uuid[16];
    if (strstr(extensions, "cl_khr_device_uuid") && QUERY(device, DEVICE_UUID, uuid))
        names_set_uuid(info, uuid);
    find_address(device, extensions, info);
    info->api_version = version_of(version);
    g_strlcpy(info->version, version, sizeof info->version);
    info->double_precision = strstr(extensions, "cl_khr_fp64") != NULL;
    (void)QUERY(device, CL_DEVICE_MAX_COMPUTE_UNITS, info->units);
    (void)QUERY(device, CL_DEVICE_MAX_CLOCK_FREQUENCY, info->clock_mhz);
    (void)QUERY(device, CL_DEVICE_GLOBAL_MEM_SIZE, info->memory_bytes);
    info->lanes = lanes_per_unit(device, info);
    judge(device, info);
}

GArray *gpu_list(GError **error)
{
    g_autoptr(GArray) devices = list_devices(error);
    if (!devices)
        return NULL;
    GArray *list = g_array_new(FALSE, FALSE, sizeof(struct device_info));
    cl_platform_id last_platform = NULL;
    uint32_t platform_number = 0;
    uint32_t counts[2] = {0}; /* on this platform so far: of GPUs, and of processors */
    for (guint i = 0; i < devices->len; i++) {
        cl_device_id device = g_array_index(devices, cl_device_id, i);
        cl_platform_id platform = NULL;
        cl_device_type type = 0;
        (void)QUERY(device, CL_DEVICE_PLATFORM, platform);
        (void)QUERY(device, CL_DEVICE_TYPE, type);
        if (platform != last_platform) {
            counts[0] = counts[1] = 0;
            platform_number++;
        }
        last_platform = platform;
        struct device_info info = {.index = i, .is_cpu = (type & CL_DEVICE_TYPE_CPU) != 0};
        info.index_in_platform = counts[info.is_cpu]++;
        info.platform_number = platform_number;
        clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof info.platform - 1, info.platform, NULL);
        describe(device, &info);
        g_array_append_val(list, info);
    }
    return list;
}
