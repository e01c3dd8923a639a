/* The method table of both GPU back ends: batches go to the device, and hits and times come back. */

#include <math.h>

#include "backends/gpu/job.h"
#include "backends/gpu/request.h"
#include "backends/orbit_prepare.h"
#include "common/clock.h"
#include "common/error.h"

G_STATIC_ASSERT(LEVELS == BACKEND_LEVELS && REQUEST_LIMIT == BACKEND_BATCH_LIMIT);

struct flight {
    struct job *job;
    enum batch_kind kind;
    uint32_t first, count;
    struct shade shade;
    bool timed;
    double queued;
};

struct device {
    struct gpu *gpu;
    struct gpu_facts facts;
    struct device_options options;
    struct job_pool *pool;
    struct flight flights[BACKEND_QUEUE_DEPTH];
    uint64_t submitted, finished;
    double last_end;
    struct hit hits[LEVELS * HIT_LIMIT + REQUEST_LIMIT];
    float margins[LEVELS * HIT_LIMIT + REQUEST_LIMIT];
};

static struct device *open_device(uint32_t index, const struct device_options *options, GError **error)
{
    struct gpu_facts facts = {0};
    struct gpu *gpu = gpu_open(index, options->cache_dir, &facts, error);
    if (!gpu)
        return NULL;
    struct device *device = g_new0(struct device, 1);
    device->gpu = gpu;
    device->facts = facts;
    device->options = *options;
    device->pool = job_pool_create(gpu, &facts, options);
    for (uint32_t slot = 0; slot < BACKEND_QUEUE_DEPTH; slot++)
        orbit_table(gpu_request(gpu, slot)->table);
    return device;
}

static void close_device(struct device *device)
{
    job_pool_destroy(device->pool);
    gpu_close(device->gpu);
    g_free(device);
}

static struct job *create_job(struct device *device, const struct job_spec *spec, GError **error)
{
    struct job *job = job_pool_take(device->pool, spec, error);
    if (job)
        job->device = device;
    return job;
}

static void destroy_job(struct job *job)
{
    job_pool_return(job->device->pool, job);
}

static bool give_up_path(struct device *device, const GError *cause)
{
    return job_pool_give_up_path(device->pool, cause);
}

static uint32_t setup_steps(const struct job *job)
{
    return job->step_ends->len;
}

static const char *method(const struct job *job)
{
    return job->workspace->shape.fused ? "fused" : gpu_library_name;
}

static bool screens(const struct job *job)
{
    return job->workspace->shape.screens;
}

static void launch_range(const struct job *job, uint32_t lane, const GArray *launches, uint32_t first,
                         uint32_t end)
{
    for (uint32_t i = first; i < end; i++) {
        const struct launch *launch = &g_array_index(launches, struct launch, i);
        if (launch->kernel)
            gpu_launch(job->device->gpu, lane, launch);
        else
            gpu_fft_run(job->device->gpu, job->workspace->fft);
    }
}

/* Scripts written during turns take only kernels of programs that the job has already, so they cannot fail.
 */
static void launch_script(const struct job *job, uint32_t lane, const struct script *script, uint32_t times)
{
    g_assert_no_error(script->error);
    for (uint32_t i = 0; i < times; i++)
        launch_range(job, lane, script->launches, 0, script->launches->len);
    g_array_unref(script->launches);
}

static void launch_rounds(const struct job *job, bool screen, uint32_t lane, uint32_t templates,
                          uint32_t rounds)
{
    struct script script = job_script(job->device->pool, job);
    script_round(&script, screen, lane, templates, templates);
    launch_script(job, lane, &script, rounds);
}

static void launch_before_rounds(const struct job *job, bool screen)
{
    struct script script = job_script(job->device->pool, job);
    script_before_rounds(&script, screen);
    launch_script(job, 0, &script, 1);
}

static void launch_copies(const struct job *job, uint32_t count)
{
    struct script script = job_script(job->device->pool, job);
    script_copy(&script);
    launch_script(job, 0, &script, count);
}

/* Full rounds go to the lanes in turn, and the lane that is next takes what is left. */
static void launch_search(const struct job *job, const struct flight *flight)
{
    struct gpu *gpu = job->device->gpu;
    bool screen = flight->kind == BATCH_SCREEN, chained = job->workspace->shape.fused && !flight->timed;
    uint32_t size = shape_round_size(&job->workspace->shape, screen), rounds = flight->count / size;
    uint32_t lanes = chained ? job->workspace->shape.lanes : 1;
    launch_before_rounds(job, screen);
    for (uint32_t lane = 1; lane < lanes; lane++)
        gpu_await(gpu, lane, 0);
    if (!chained)
        launch_rounds(job, screen, 0, size, rounds);
    for (uint32_t done = 0; chained && done < rounds; done += CHAIN_REPEATS * lanes) {
        for (uint32_t lane = 0; lane < lanes && done + lane < rounds; lane++)
            gpu_chain_run(gpu, lane, job->chains[screen][lane],
                          MIN((rounds - done - lane + lanes - 1) / lanes, CHAIN_REPEATS));
    }
    if (flight->count % size)
        launch_rounds(job, screen, rounds % lanes, flight->count % size, 1);
    for (uint32_t lane = 1; lane < lanes; lane++)
        gpu_await(gpu, 0, lane);
}

static bool leaves_stamps(const struct job *job)
{
    return job->device->facts.has_clock && job->workspace->shape.fused;
}

static bool enqueue(struct job *job, const struct batch *batch, GError **error)
{
    struct device *device = job->device;
    uint32_t slot = device->submitted++ % BACKEND_QUEUE_DEPTH;
    struct flight *flight = &device->flights[slot];
    *flight = (struct flight){
        .job = job,
        .kind = batch->kind,
        .first = batch->first,
        .count = batch->count,
        .shade = request_shade(&job->workspace->shape, batch),
        .timed = device->options.trace || !(leaves_stamps(job) || device->facts.is_cpu),
        .queued = clock_now(),
    };
    size_t bytes = request_fill(gpu_request(device->gpu, slot), &job->workspace->shape, &job->args, batch);
    gpu_begin(device->gpu, slot, job->workspace->request, bytes, flight->timed);
    launch_range(job, 0, job->brackets, 0, 1);
    if (batch->kind == BATCH_SETUP) {
        const uint32_t *ends = (const uint32_t *)job->step_ends->data;
        launch_range(job, 0, job->setup, batch->first ? ends[batch->first - 1] : 0,
                     ends[batch->first + batch->count - 1]);
    } else if (batch->kind == BATCH_COPY) {
        launch_copies(job, batch->count);
    } else {
        launch_search(job, flight);
    }
    launch_range(job, 0, job->brackets, 1, 2);
    bytes = has_templates(batch->kind) ? sizeof(struct reply) : offsetof(struct reply, hits);
    return gpu_submit(device->gpu, job->workspace->reply, bytes, error);
}

/* A faulty card may write anything, so what it reports is checked before it is believed. */
static bool collect_hits(struct device *device, const struct flight *flight, const struct reply *reply,
                         struct outcome *outcome, GError **error)
{
    bool screen = flight->kind == BATCH_SCREEN;
    const struct shape *shape = &flight->job->workspace->shape;
    float gain = request_gain(shape, screen) * flight->shade.dimming;
    outcome->overflowed = reply->overflowed;
    for (uint32_t level = 0; level < LEVELS; level++) {
        for (uint32_t i = 0; i < MIN(reply->counts[level], HIT_LIMIT); i++) {
            const struct reply_hit *hit = &reply->hits[level][i];
            if (hit->index >= flight->count || hit->bin >= flight->job->args.fundamentals)
                return error_set(error, ERROR_DEVICE, "the device reported a candidate outside the search");
            device->hits[outcome->hit_count++] =
                (struct hit){level, hit->bin, flight->first + hit->index, hit->sum / gain};
        }
    }
    for (uint32_t i = 0; screen && i < flight->count; i++) {
        if (reply->doubtful[i / 32] >> i % 32 & 1)
            device->hits[outcome->hit_count++] =
                (struct hit){.template_index = flight->first + i, .sum = INFINITY};
    }
    for (uint32_t i = 0; screen && i < outcome->hit_count; i++) {
        const struct hit *hit = &device->hits[i];
        uint32_t index = hit->template_index - flight->first;
        device->margins[i] = request_whole_margin(shape, &flight->job->args, flight->shade, hit->bin,
                                                  hit->sum, reply->leaky[index / 32] >> index % 32 & 1);
    }
    outcome->margins = device->margins;
    return true;
}

static void measure(const struct flight *flight, const struct reply *reply, const struct gpu_ending *ending,
                    struct outcome *outcome)
{
    const struct job *job = flight->job;
    struct true_time time = true_time_of_turn(ending->duration);
    if (leaves_stamps(job))
        time = true_time_from_stamps(reply, ending->duration);
    else if (!job->device->facts.is_cpu)
        time =
            clipper_measure(job->clippers[flight->kind], ending->spans, ending->span_count, ending->duration);
    outcome->gpu_s = time.seconds;
    outcome->gpu_error_s = time.error;
    outcome->gpu_method = time.method;
}

static void trace(const struct device *device, const struct gpu_ending *ending, double start,
                  double wait_start)
{
    const struct device_options *options = &device->options;
    for (const struct gpu_span *span = ending->spans; span < ending->spans + ending->span_count; span++)
        options->trace(options->trace_context, span->transfer ? "transfer" : "kernel", span->stage, 0,
                       start + span->start, start + span->end);
    options->trace(options->trace_context, "wait", "wait", 0, wait_start, clock_now());
}

/* On the low side, and zero where nothing is known. */
static double expected_seconds(const struct flight *flight)
{
    return flight->count * flight->job->template_seconds[flight->kind];
}

static bool finish(struct device *device, enum sync_mode sync, struct outcome *outcome, GError **error)
{
    uint32_t slot = device->finished++ % BACKEND_QUEUE_DEPTH;
    const struct flight *flight = &device->flights[slot];
    const struct flight *behind = device->finished < device->submitted
                                      ? &device->flights[device->finished % BACKEND_QUEUE_DEPTH]
                                      : NULL;
    double earliest = MAX(flight->queued, device->last_end), wait_start = clock_now();
    struct gpu_ending ending = {0};
    if (!gpu_wait(device->gpu, slot, sync, earliest + expected_seconds(flight),
                  behind ? expected_seconds(behind) : 0, &ending, error))
        return false;

    device->last_end = MIN(MAX(earliest + ending.duration, ending.last_seen_running), clock_now());
    *outcome = (struct outcome){
        .hits = device->hits, .start = device->last_end - ending.duration, .end = device->last_end};
    const struct reply *reply = gpu_reply(device->gpu, slot);
    measure(flight, reply, &ending, outcome);
    if (device->options.trace)
        trace(device, &ending, outcome->start, wait_start);
    if (!has_templates(flight->kind))
        return true;
    /* A few templates take longer each than many, and so do those that overflow. */
    flight->job->template_seconds[flight->kind] =
        reply->overflowed ? 0 : outcome->gpu_s / (flight->count + 8);
    return collect_hits(device, flight, reply, outcome, error);
}

static const float *read_series(struct job *job, GError **error)
{
    size_t bytes = sizeof(float) * job->args.samples;
    return gpu_read(job->device->gpu, job->memory.series, job->samples, bytes, error) ? job->samples : NULL;
}

static bool read_power_of(struct job *job, enum batch_kind kind, const struct orbit *orbit, float *power,
                          GError **error)
{
    struct batch batch = {kind, 0, 1, orbit, {INFINITY, INFINITY, INFINITY, INFINITY, INFINITY}};
    struct outcome outcome;
    if (!enqueue(job, &batch, error) || !finish(job->device, SYNC_BLOCK, &outcome, error))
        return false;
    struct script script = job_script(job->device->pool, job);
    struct gpu_buffer *ordered = script_ordered_power(&script, kind == BATCH_SCREEN);
    g_autoptr(GArray) launches = script.launches;
    if (script.error) {
        g_propagate_error(error, script.error);
        return false;
    }
    return gpu_run_aside(job->device->gpu, (struct launch *)launches->data, launches->len, error) &&
           gpu_read(job->device->gpu, ordered, power, sizeof *power * job->args.harmonics, error);
}

static bool read_power(struct job *job, const struct orbit *orbit, float *power, GError **error)
{
    return read_power_of(job, BATCH_SEARCH, orbit, power, error);
}

static bool read_screened_power(struct job *job, const struct orbit *orbit, float *power, GError **error)
{
    return read_power_of(job, BATCH_SCREEN, orbit, power, error);
}

const struct backend backend_methods = {
    .version = BACKEND_VERSION,
    .name = gpu_backend_name,
    .list = gpu_list,
    .open = open_device,
    .close = close_device,
    .give_up_path = give_up_path,
    .job_create = create_job,
    .job_destroy = destroy_job,
    .job_setup_steps = setup_steps,
    .job_method = method,
    .job_screens = screens,
    .enqueue = enqueue,
    .finish = finish,
    .read_series = read_series,
    .read_power = read_power,
    .read_screened_power = read_screened_power,
};
