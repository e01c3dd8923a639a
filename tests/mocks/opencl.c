/* An OpenCL driver, for the real ICD loader, that shows PoCL as the scenario's cards.
 *
 * Platforms and devices are ours. Every other object is PoCL's own; those whose calls name a device, or may
 * fail, are pointed at our copy of PoCL's dispatch table. A process may use one card. */
#include <string.h>

#include "tests/mocks/pocl.h"

#define PLATFORM_LIMIT 4

struct _cl_platform_id {
    const cl_icd_dispatch *dispatch;
    char number[2];
};

struct _cl_device_id {
    const cl_icd_dispatch *dispatch;
    cl_platform_id platform;
    int card;
};

static cl_icd_dispatch ours;
static struct pocl pocl;
static struct _cl_platform_id platforms[PLATFORM_LIMIT];
static struct _cl_device_id devices[PLATFORM_LIMIT][SCENARIO_CARD_LIMIT];
static int card_in_use = SCENARIO_DRIVER;
static cl_device_id device_in_use;

static cl_int fault(const char *call)
{
    return scenario_fault(card_in_use, call, CL_OUT_OF_RESOURCES);
}

/* For calls that return an object. */
static bool fails(const char *call, cl_int *status)
{
    cl_int code = fault(call);
    if (code && status)
        *status = code;
    return code;
}

static void *adopt(void *object)
{
    if (object)
        *(const cl_icd_dispatch **)object = &ours;
    return object;
}

struct query {
    size_t room;
    void *value;
    size_t *size;
};

static cl_int answer(struct query query, const void *data, size_t size)
{
    if (query.value && query.room < size)
        return CL_INVALID_VALUE;
    if (query.value)
        memcpy(query.value, data, size);
    if (query.size)
        *query.size = size;
    return CL_SUCCESS;
}

static cl_int answer_text(struct query query, const char *text)
{
    return answer(query, text, strlen(text) + 1);
}

#define ANSWER(query, type, value) answer(query, &(type){(type)(value)}, sizeof(type))

/* A key such as "name on 1" holds for that platform alone. */
static const char *text_on(cl_platform_id platform, int card, const char *key)
{
    g_autofree char *own_key = g_strconcat(key, " on ", platform->number, NULL);
    const char *text = scenario_text(card, own_key);
    return text[0] ? text : scenario_text(card, key);
}

/* A platform with the title rusticl hides each card whose key "mesa_driver" is not in RUSTICL_ENABLE. */
static bool is_enabled(cl_platform_id platform, int card)
{
    const char *enabled = g_getenv("RUSTICL_ENABLE");
    g_auto(GStrv) drivers = g_strsplit(enabled ? enabled : "", ",", -1);
    return !g_str_equal(text_on(platform, SCENARIO_DRIVER, "title"), "rusticl") ||
           g_strv_contains((const char *const *)drivers, scenario_text(card, "mesa_driver"));
}

static cl_int get_platform_info(cl_platform_id platform, cl_platform_info name, size_t room, void *value,
                                size_t *size)
{
    struct query query = {room, value, size};
    const char *title = text_on(platform, SCENARIO_DRIVER, "title");
    switch (name) {
    case CL_PLATFORM_PROFILE:
        return answer_text(query, "FULL_PROFILE");
    case CL_PLATFORM_VERSION:
        return answer_text(query, "OpenCL 3.0 mock");
    case CL_PLATFORM_NAME:
    case CL_PLATFORM_VENDOR:
        return answer_text(query, title[0] ? title : "Mock platform");
    case CL_PLATFORM_EXTENSIONS:
        return answer_text(query, "cl_khr_icd");
    case CL_PLATFORM_ICD_SUFFIX_KHR:
        return answer_text(query, "MOCK");
    default:
        return CL_INVALID_VALUE;
    }
}

/* Last card first, so that no test passes only because both APIs count alike. */
static cl_int get_device_ids(cl_platform_id platform, cl_device_type type, cl_uint room, cl_device_id *list,
                             cl_uint *count)
{
    cl_int code = scenario_fault(SCENARIO_DRIVER, "clGetDeviceIDs", 0);
    if (code)
        return code;
    cl_uint found = 0;
    for (int card = SCENARIO_CARD_LIMIT - 1; card >= 0; card--) {
        if (!(type & (CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_DEFAULT)) ||
            !scenario_lists(card, "platforms", platform->number) || !is_enabled(platform, card))
            continue;
        cl_device_id device = &devices[platform - platforms][card];
        *device = (struct _cl_device_id){&ours, platform, card};
        if (list && found < room)
            list[found] = device;
        found++;
    }
    if (count)
        *count = found;
    return found ? CL_SUCCESS : CL_DEVICE_NOT_FOUND;
}

static cl_int answer_identity(int card, cl_device_info name, struct query query)
{
    unsigned char uuid[CL_UUID_SIZE_KHR];
    uint32_t pci[4];
    scenario_uuid(card, uuid);
    scenario_pci(card, pci);
    if (name == CL_DEVICE_UUID_KHR && scenario_lists(card, "extensions", "cl_khr_device_uuid"))
        return answer(query, uuid, sizeof uuid);
    if (name == CL_DEVICE_PCI_BUS_INFO_KHR && scenario_lists(card, "extensions", "cl_khr_pci_bus_info"))
        return answer(query, pci, sizeof pci);
    return CL_INVALID_VALUE;
}

static cl_int get_device_info(cl_device_id device, cl_device_info name, size_t room, void *value,
                              size_t *size)
{
    struct query query = {room, value, size};
    int card = device->card;
    switch (name) {
    case CL_DEVICE_TYPE:
        return ANSWER(query, cl_device_type, CL_DEVICE_TYPE_GPU);
    case CL_DEVICE_PLATFORM:
        return answer(query, &device->platform, sizeof(cl_platform_id));
    case CL_DEVICE_NAME:
        return answer_text(query, text_on(device->platform, card, "name"));
    case CL_DEVICE_VENDOR:
        return answer_text(query, scenario_text(card, "vendor"));
    case CL_DEVICE_VERSION:
        return answer_text(query, text_on(device->platform, card, "opencl_version"));
    case CL_DRIVER_VERSION:
        return answer_text(query, scenario_text(SCENARIO_DRIVER, "version"));
    case CL_DEVICE_EXTENSIONS:
        return answer_text(query, text_on(device->platform, card, "extensions"));
    case CL_DEVICE_GLOBAL_MEM_SIZE:
        return ANSWER(query, cl_ulong, scenario_number(card, "memory_bytes"));
    case CL_DEVICE_MAX_COMPUTE_UNITS:
        return ANSWER(query, cl_uint, scenario_number(card, "units"));
    case CL_DEVICE_MAX_CLOCK_FREQUENCY:
        return ANSWER(query, cl_uint, scenario_number(card, "clock_mhz"));
    case CL_DEVICE_UUID_KHR:
    case CL_DEVICE_PCI_BUS_INFO_KHR:
        return answer_identity(card, name, query);
    default:
        return pocl.calls->clGetDeviceInfo(pocl.device, name, room, value, size);
    }
}

static cl_int keep_device(cl_device_id device)
{
    (void)device;
    return CL_SUCCESS;
}

static cl_context create_context(const cl_context_properties *properties, cl_uint count,
                                 const cl_device_id *list,
                                 void (*notify)(const char *, const void *, size_t, void *), void *data,
                                 cl_int *status)
{
    (void)properties, (void)count;
    device_in_use = list[0];
    card_in_use = list[0]->card;
    if (fails("clCreateContext", status))
        return NULL;
    scenario_log(card_in_use, "opencl");
    return adopt(pocl.calls->clCreateContext(NULL, 1, &pocl.device, notify, data, status));
}

static cl_command_queue create_queue(cl_context context, cl_device_id device,
                                     cl_command_queue_properties properties, cl_int *status)
{
    (void)device;
    return adopt(pocl.calls->clCreateCommandQueue(context, pocl.device, properties, status));
}

static cl_int get_queue_info(cl_command_queue queue, cl_command_queue_info name, size_t room, void *value,
                             size_t *size)
{
    if (name == CL_QUEUE_DEVICE)
        return answer((struct query){room, value, size}, &device_in_use, sizeof(cl_device_id));
    return pocl.calls->clGetCommandQueueInfo(queue, name, room, value, size);
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *host, cl_int *status)
{
    return fails("clCreateBuffer", status) ? NULL
                                           : pocl.calls->clCreateBuffer(context, flags, size, host, status);
}

/* A compiler's fault: the card's key "miscompile" is "WHEN|OLD|NEW", and in each program whose text holds
 * WHEN, OLD becomes NEW. In WHEN, a semicolon stands for the end of a line. */
static char *miscompile(const char *text)
{
    g_auto(GStrv) parts = g_strsplit(scenario_text(card_in_use, "miscompile"), "|", 3);
    GString *altered = g_string_new(text);
    if (g_strv_length(parts) == 3 && strstr(text, g_strdelimit(parts[0], ";", '\n')) &&
        g_string_replace(altered, parts[1], parts[2], 0) > 0)
        scenario_log(card_in_use, "miscompiled");
    return g_string_free(altered, FALSE);
}

static cl_program program_from_source(cl_context context, cl_uint count, const char **texts,
                                      const size_t *lengths, cl_int *status)
{
    g_autofree const char *altered = count == 1 && !(lengths && lengths[0]) ? miscompile(texts[0]) : NULL;
    texts = altered ? &altered : texts;
    return adopt(pocl.calls->clCreateProgramWithSource(context, count, texts, lengths, status));
}

static cl_program program_from_binary(cl_context context, cl_uint count, const cl_device_id *list,
                                      const size_t *lengths, const unsigned char **binaries, cl_int *each,
                                      cl_int *status)
{
    (void)count, (void)list;
    return adopt(
        pocl.calls->clCreateProgramWithBinary(context, 1, &pocl.device, lengths, binaries, each, status));
}

static cl_int build_program(cl_program program, cl_uint count, const cl_device_id *list, const char *options,
                            void (*notify)(cl_program, void *), void *data)
{
    (void)count, (void)list;
    cl_int code = fault("clBuildProgram");
    return code ? code : pocl.calls->clBuildProgram(program, 1, &pocl.device, options, notify, data);
}

static cl_int get_build_info(cl_program program, cl_device_id device, cl_program_build_info name, size_t room,
                             void *value, size_t *size)
{
    (void)device;
    return pocl.calls->clGetProgramBuildInfo(program, pocl.device, name, room, value, size);
}

static cl_kernel create_kernel(cl_program program, const char *name, cl_int *status)
{
    return adopt(pocl.calls->clCreateKernel(program, name, status));
}

static cl_int get_group_info(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info name,
                             size_t room, void *value, size_t *size)
{
    (void)device;
    return pocl.calls->clGetKernelWorkGroupInfo(kernel, pocl.device, name, room, value, size);
}

static cl_int set_argument(cl_kernel kernel, cl_uint index, size_t size, const void *value)
{
    if (index != 0 || !value ||
        !g_str_has_prefix(scenario_text(card_in_use, "clEnqueueNDRangeKernel"), "wrong"))
        return pocl.calls->clSetKernelArg(kernel, index, size, value);
    g_autofree void *spoiled = g_memdup2(value, size);
    scenario_spoil(spoiled, size);
    return pocl.calls->clSetKernelArg(kernel, index, size, spoiled);
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t *offset,
                     const size_t *global, const size_t *local, cl_uint waits, const cl_event *wait_list,
                     cl_event *event)
{
    cl_int code = fault("clEnqueueNDRangeKernel");
    if (code && code != SCENARIO_WRONG)
        return code;
    return pocl.calls->clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, waits,
                                              wait_list, event);
}

static void fill_table(void)
{
    /* The calls of OpenCL 1.2, which are all that the back end may use. */
    memcpy(&ours, pocl.calls, offsetof(cl_icd_dispatch, clCreateCommandQueueWithProperties));
    ours.clGetPlatformInfo = get_platform_info;
    ours.clGetDeviceIDs = get_device_ids;
    ours.clGetDeviceInfo = get_device_info;
    ours.clRetainDevice = ours.clReleaseDevice = keep_device;
    ours.clCreateContext = create_context;
    ours.clCreateCommandQueue = create_queue;
    ours.clGetCommandQueueInfo = get_queue_info;
    ours.clCreateBuffer = create_buffer;
    ours.clCreateProgramWithSource = program_from_source;
    ours.clCreateProgramWithBinary = program_from_binary;
    ours.clBuildProgram = build_program;
    ours.clGetProgramBuildInfo = get_build_info;
    ours.clCreateKernel = create_kernel;
    ours.clGetKernelWorkGroupInfo = get_group_info;
    ours.clSetKernelArg = set_argument;
    ours.clEnqueueNDRangeKernel = launch;
}

static cl_int list_platforms(cl_uint room, cl_platform_id *list, cl_uint *count)
{
    if (!ours.clGetPlatformInfo) {
        scenario_log(SCENARIO_DRIVER, "opencl-loaded");
        if (!pocl_load(&pocl))
            return CL_PLATFORM_NOT_FOUND_KHR;
        fill_table();
    }
    cl_uint found = (cl_uint)MIN(scenario_number(SCENARIO_DRIVER, "platforms"), PLATFORM_LIMIT);
    for (cl_uint i = 0; list && i < MIN(found, room); i++) {
        platforms[i] = (struct _cl_platform_id){&ours, {(char)('0' + i)}};
        list[i] = &platforms[i];
    }
    if (count)
        *count = found;
    return found ? CL_SUCCESS : CL_PLATFORM_NOT_FOUND_KHR;
}

MOCK_EXPORT void *clGetExtensionFunctionAddress(const char *name)
{
    if (strcmp(name, "clGetPlatformInfo") == 0)
        return get_platform_info;
    return strcmp(name, "clIcdGetPlatformIDsKHR") == 0 ? list_platforms : NULL;
}
