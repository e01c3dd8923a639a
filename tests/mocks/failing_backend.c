/* The cpu back end, posing as OpenCL on a card that passes the known-answer search and then fails: it is lost
 * in mid-search, or with FAILING_BACKEND_FULL set, has no memory for the task.
 *
 * With FAILING_BACKEND_SCREEN set, it has a screen that sees nothing. If that is "lasting", the card is not
 * lost. If it is "caught", the screen makes a sum up, and the card hangs once the search begins again. */
#include <dlfcn.h>
#include <unistd.h>

#include "backends/backend.h"
#include "common/error.h"
#include "common/file.h"

#define KNOWN_ANSWER_LENGTH (1u << 20)
#define LAST_GOOD_TEMPLATE 100

BACKEND_EXPORT struct backend pulsard_backend;
static const struct backend *cpu;
static bool is_known_answer; /* the latest job */
static struct batch queue[BACKEND_QUEUE_DEPTH];
static unsigned given, ended;

static GArray *list_as_card(GError **error)
{
    GArray *devices = cpu->list(error);
    struct device_info *card = &g_array_index(devices, struct device_info, 0);
    card->is_cpu = false;
    g_strlcpy(card->vendor, "AMD", sizeof card->vendor);
    g_strlcpy(card->pci, "0000:01:00.0", sizeof card->pci);
    return devices;
}

static struct job *create_unless_full(struct device *device, const struct job_spec *spec, GError **error)
{
    is_known_answer = spec->padded == KNOWN_ANSWER_LENGTH;
    if (!g_getenv("FAILING_BACKEND_FULL") || is_known_answer)
        return cpu->job_create(device, spec, error);
    error_set(error, ERROR_DEVICE_MEMORY, "the card is full");
    return NULL;
}

static bool screen_is(const char *mode)
{
    return g_strcmp0(g_getenv("FAILING_BACKEND_SCREEN"), mode) == 0;
}

static bool screens(G_GNUC_UNUSED const struct job *job)
{
    return !is_known_answer && !screen_is(NULL);
}

static bool enqueue_until_lost(struct job *job, const struct batch *batch, GError **error)
{
    if (batch->first > LAST_GOOD_TEMPLATE && !screen_is("lasting") && !screen_is("caught"))
        return error_set(error, ERROR_DEVICE, "the card is lost");
    while (screens(job) && screen_is("caught") && batch->kind == BATCH_SEARCH && batch->first > 0)
        pause();
    queue[given++ % BACKEND_QUEUE_DEPTH] = *batch;
    return cpu->enqueue(job, batch->kind == BATCH_SCREEN ? &(struct batch){BATCH_SEARCH} : batch, error);
}

static bool finish_blindly(struct device *device, enum sync_mode sync, struct outcome *outcome,
                           GError **error)
{
    static struct hit made_up = {.bin = 1000, .sum = 5000};
    static const float margin = 0.01F;
    const struct batch *batch = &queue[ended++ % BACKEND_QUEUE_DEPTH];
    if (!cpu->finish(device, sync, outcome, error))
        return false;
    if (batch->kind == BATCH_SCREEN && screen_is("caught")) {
        made_up.template_index = batch->first;
        outcome->hits = &made_up;
        outcome->hit_count = 1;
        outcome->margins = &margin;
    }
    return true;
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
    pulsard_backend.finish = finish_blindly;
    pulsard_backend.job_screens = screens;
}
