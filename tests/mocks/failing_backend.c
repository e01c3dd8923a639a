/* The cpu back end, posing as OpenCL on a card that passes the known-answer search and then fails: it is lost
 * in mid-search, or with FAILING_BACKEND_FULL set, has no memory for the task. */
#include <dlfcn.h>

#include "backends/backend.h"
#include "common/error.h"
#include "common/file.h"

#define KNOWN_ANSWER_LENGTH (1u << 20)
#define LAST_GOOD_TEMPLATE 100

BACKEND_EXPORT struct backend pulsard_backend;
static const struct backend *cpu;

static GArray *list_as_card(GError **error)
{
    GArray *devices = cpu->list(error);
    struct device_info *card = &g_array_index(devices, struct device_info, 0);
    card->is_cpu = false;
    g_strlcpy(card->vendor, "AMD", sizeof card->vendor);
    return devices;
}

static struct job *create_unless_full(struct device *device, const struct job_spec *spec, GError **error)
{
    if (!g_getenv("FAILING_BACKEND_FULL") || spec->padded == KNOWN_ANSWER_LENGTH)
        return cpu->job_create(device, spec, error);
    error_set(error, ERROR_DEVICE_MEMORY, "the card is full");
    return NULL;
}

static bool enqueue_until_lost(struct job *job, const struct batch *batch, GError **error)
{
    return batch->first > LAST_GOOD_TEMPLATE ? error_set(error, ERROR_DEVICE, "the card is lost")
                                             : cpu->enqueue(job, batch, error);
}

__attribute__((constructor)) static void wrap_cpu_backend(void)
{
    g_autofree char *path = file_beside_program("backends/cpu.so");
    void *module = dlopen(path, RTLD_NOW);
    cpu = module ? dlsym(module, BACKEND_SYMBOL) : NULL;
    if (!cpu)
        return;
    pulsard_backend = *cpu;
    pulsard_backend.name = "opencl";
    pulsard_backend.list = list_as_card;
    pulsard_backend.job_create = create_unless_full;
    pulsard_backend.enqueue = enqueue_until_lost;
}
