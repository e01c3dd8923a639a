/* The cpu back end: the reference search behind the method table. Batches run in `finish`, on one core. */
#include <fftw3.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "backends/cpu/reference.h"
#include "common/clock.h"
#include "common/error.h"

struct job {
    struct device *device;
    struct reference *reference;
    uint32_t harmonics;
};

struct queued {
    struct job *job;
    struct batch batch;
    struct orbit orbits[BACKEND_BATCH_LIMIT];
};

struct device {
    struct device_options options;
    struct queued queue[BACKEND_QUEUE_DEPTH];
    uint32_t oldest, in_flight;
    GArray *hits;
};

static void copy_field(char *field, size_t size, const char *cpuinfo, const char *key, const char *otherwise)
{
    g_autofree char *pattern = g_strdup_printf("^%s\\s*: *(.+)$", key);
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_MULTILINE, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    g_autofree char *value =
        cpuinfo && g_regex_match(regex, cpuinfo, 0, &match) ? g_match_info_fetch(match, 1) : NULL;
    g_strlcpy(field, value ? value : otherwise, size);
}

static GArray *cpu_list(G_GNUC_UNUSED GError **error)
{
    struct device_info info = {.is_cpu = true,
                               .units = 1,
                               .memory_bytes =
                                   (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE)};
    g_autofree char *cpuinfo = NULL;
    g_file_get_contents("/proc/cpuinfo", &cpuinfo, NULL, NULL);
    copy_field(info.name, sizeof info.name, cpuinfo, "model name", "processor");
    copy_field(info.vendor, sizeof info.vendor, cpuinfo, "vendor_id", "unknown");
    g_strlcpy(info.driver, fftwf_version, sizeof info.driver);
    return g_array_append_val(g_array_new(FALSE, FALSE, sizeof info), info);
}

static struct device *cpu_open(uint32_t index, const struct device_options *options, GError **error)
{
    if (index != 0) {
        error_set(error, ERROR_DEVICE, "the cpu back end has no device %u", index);
        return NULL;
    }
    struct device *device = g_new0(struct device, 1);
    device->options = *options;
    device->hits = g_array_new(FALSE, FALSE, sizeof(struct hit));
    return device;
}

static void cpu_close(struct device *device)
{
    g_array_unref(device->hits);
    g_free(device);
}

static struct job *cpu_job_create(struct device *device, const struct job_spec *spec, GError **error)
{
    struct job job = {device, reference_create(spec, error), spec->harmonics};
    return job.reference ? g_memdup2(&job, sizeof job) : NULL;
}

static void cpu_job_destroy(struct job *job)
{
    reference_destroy(job->reference);
    g_free(job);
}

static uint32_t cpu_job_setup_steps(const struct job *job)
{
    return reference_setup_steps(job->reference);
}

static const char *cpu_job_method(G_GNUC_UNUSED const struct job *job)
{
    return "FFTW";
}

static bool cpu_enqueue(struct job *job, const struct batch *batch, GError **error)
{
    struct device *device = job->device;
    if (device->in_flight == BACKEND_QUEUE_DEPTH ||
        (batch->kind == BATCH_SEARCH && batch->count > BACKEND_BATCH_LIMIT))
        return error_set(error, ERROR_DEVICE, "the cpu back end has no room for this batch");
    struct queued *queued = &device->queue[(device->oldest + device->in_flight++) % BACKEND_QUEUE_DEPTH];
    queued->job = job;
    queued->batch = *batch;
    queued->batch.orbits = queued->orbits;
    if (batch->kind == BATCH_SEARCH && batch->count > 0)
        memcpy(queued->orbits, batch->orbits, batch->count * sizeof *batch->orbits);
    return true;
}

static bool cpu_finish(struct device *device, G_GNUC_UNUSED enum sync_mode sync, struct outcome *outcome,
                       GError **error)
{
    if (device->in_flight == 0)
        return error_set(error, ERROR_DEVICE, "the cpu back end has no batch to wait for");
    const struct queued *queued = &device->queue[device->oldest];
    const struct batch *batch = &queued->batch;
    device->oldest = (device->oldest + 1) % BACKEND_QUEUE_DEPTH;
    device->in_flight--;

    /* The thread's own clock stands still while another process has the core. */
    double start = clock_now(), cpu_start = clock_thread_cpu();
    g_array_set_size(device->hits, 0);
    if (batch->kind == BATCH_SEARCH)
        reference_search(queued->job->reference, batch, device->hits);
    else
        for (uint32_t step = batch->first; step < batch->first + batch->count; step++)
            reference_setup(queued->job->reference, step);
    double computed = clock_thread_cpu() - cpu_start, end = clock_now();

    struct timespec tick = {0};
    clock_getres(CLOCK_THREAD_CPUTIME_ID, &tick);
    *outcome =
        (struct outcome){.hits = (const void *)device->hits->data,
                         .hit_count = device->hits->len,
                         .start = start,
                         .end = end,
                         .gpu_s = MIN(computed, end - start),
                         .gpu_error_s = 1e-6 + 1e-9 * (double)tick.tv_nsec, /* reading it, and its grain */
                         .gpu_method = "thread-clock"};
    if (device->options.trace)
        device->options.trace(device->options.trace_context, "kernel",
                              batch->kind == BATCH_SEARCH ? "search" : "set-up", 0, start, end);
    return true;
}

static const float *cpu_read_series(struct job *job, G_GNUC_UNUSED GError **error)
{
    return reference_series(job->reference);
}

static bool cpu_read_power(struct job *job, const struct orbit *orbit, float *power,
                           G_GNUC_UNUSED GError **error)
{
    memcpy(power, reference_power(job->reference, orbit), job->harmonics * sizeof *power);
    return true;
}

const struct backend backend_methods = {
    .version = BACKEND_VERSION,
    .name = "cpu",
    .list = cpu_list,
    .open = cpu_open,
    .close = cpu_close,
    .job_create = cpu_job_create,
    .job_destroy = cpu_job_destroy,
    .job_setup_steps = cpu_job_setup_steps,
    .job_method = cpu_job_method,
    .enqueue = cpu_enqueue,
    .finish = cpu_finish,
    .read_series = cpu_read_series,
    .read_power = cpu_read_power,
};
