#include "backends/gpu/job.h"

#include <math.h>
#include <string.h>

#include "backends/gpu/trial.h"
#include "common/error.h"
#include "common/log.h"

/* Enough to show a driver which class of grid is coming. */
#define WARM_UP_THREADS (1U << 16)

struct job_pool {
    struct gpu *gpu;
    struct gpu_facts facts;
    struct device_options options; /* less the paths that have been given up */
    GMutex lock;
    GPtrArray *workspaces, *idle;
    GArray *proven; /* the shapes that have passed their trial */
    struct shape last_taken;
};

struct job_pool *job_pool_create(struct gpu *gpu, const struct gpu_facts *facts,
                                 const struct device_options *options)
{
    struct job_pool *pool = g_new0(struct job_pool, 1);
    pool->gpu = gpu;
    pool->facts = *facts;
    pool->options = *options;
    g_mutex_init(&pool->lock);
    pool->workspaces = g_ptr_array_new();
    pool->idle = g_ptr_array_new();
    pool->proven = g_array_new(FALSE, FALSE, sizeof(struct shape));
    return pool;
}

static void destroy_job(struct job_pool *pool, struct job *job)
{
    for (uint32_t i = 0; i < 2 * LANE_LIMIT; i++) {
        if (job->chains[i % 2][i / 2])
            gpu_chain_destroy(pool->gpu, job->chains[i % 2][i / 2]);
    }
    gpu_free(pool->gpu, job->memory.series);
    gpu_free(pool->gpu, job->memory.best);
    gpu_free(pool->gpu, job->memory.zaps);
    if (!job->pinned.data)
        g_free(job->samples);
    gpu_unpin(pool->gpu, &job->pinned);
    if (job->workspace)
        job->workspace->users--;
    g_array_unref(job->brackets);
    g_array_unref(job->setup);
    g_array_unref(job->step_ends);
    for (uint32_t kind = 0; kind < BATCH_KINDS; kind++)
        clipper_destroy(job->clippers[kind]);
    g_free(job);
}

/* Frees all that no running job needs, but for a workspace of the shape `wanted`, if that is not NULL. */
static void release_idle(struct job_pool *pool, const struct shape *wanted)
{
    while (pool->idle->len)
        destroy_job(pool, g_ptr_array_steal_index_fast(pool->idle, 0));
    for (guint i = pool->workspaces->len; i-- > 0;) {
        struct workspace *workspace = pool->workspaces->pdata[i];
        if (workspace->users == 0 && !(wanted && memcmp(&workspace->shape, wanted, sizeof *wanted) == 0))
            workspace_destroy(pool->gpu, g_ptr_array_steal_index_fast(pool->workspaces, i));
    }
}

void job_pool_destroy(struct job_pool *pool)
{
    release_idle(pool, NULL);
    g_ptr_array_unref(pool->workspaces);
    g_ptr_array_unref(pool->idle);
    g_array_unref(pool->proven);
    g_mutex_clear(&pool->lock);
    g_free(pool);
}

struct script job_script(const struct job_pool *pool, const struct job *job)
{
    return (struct script){
        .gpu = pool->gpu,
        .compute_units = CLAMP(pool->facts.units, 1, 512),
        .workspace = job->workspace,
        .memory = &job->memory,
        .args = job->args,
        .launches = g_array_new(FALSE, FALSE, sizeof(struct launch)),
    };
}

/* Hands the script's launches to `launches`, or frees them if that is NULL. */
static bool finish_script(struct script *script, GArray **launches, GError **error)
{
    g_array_unref(launches ? *launches : script->launches);
    if (launches)
        *launches = script->launches;
    if (script->error)
        g_propagate_error(error, script->error);
    return !script->error;
}

static bool make_chains(struct job_pool *pool, struct job *job, GError **error)
{
    const struct shape *shape = &job->workspace->shape;
    for (uint32_t screen = 0; shape->fused && screen <= shape->screens; screen++) {
        for (uint32_t lane = 0; lane < shape->lanes; lane++) {
            struct script script = job_script(pool, job);
            uint32_t size = shape_round_size(shape, screen);
            script_round(&script, screen, lane, size, size * shape->lanes);
            if (!script.error)
                job->chains[screen][lane] = gpu_chain_create(
                    pool->gpu, (struct launch *)script.launches->data, script.launches->len, &script.error);
            if (!finish_script(&script, NULL, error))
                return false;
        }
    }
    return true;
}

static struct workspace *share_workspace(struct job_pool *pool, const struct shape *shape,
                                         const struct arguments *args, GError **error)
{
    struct workspace *workspace = NULL;
    for (guint i = 0; !workspace && i < pool->workspaces->len; i++) {
        if (memcmp(&((struct workspace *)pool->workspaces->pdata[i])->shape, shape, sizeof *shape) == 0)
            workspace = pool->workspaces->pdata[i];
    }
    if (!workspace) {
        workspace = workspace_create(pool->gpu, shape, args, error);
        if (!workspace)
            return NULL;
        g_ptr_array_add(pool->workspaces, workspace);
    }
    workspace->users++;
    return workspace;
}

/* Drivers load or compile a kernel when it is first launched, which must not count as a task's GPU time. So
 * each runs once, on a small part of whatever the new buffers hold. */
static bool warm_up(struct job_pool *pool, struct job *job, GError **error)
{
    struct workspace *workspace = job->workspace;
    struct script script = job_script(pool, job);
    g_array_append_vals(script.launches, job->brackets->data, job->brackets->len);
    g_array_append_vals(script.launches, job->setup->data, job->setup->len);
    script_before_rounds(&script, workspace->shape.screens);
    for (uint32_t screen = 0; screen <= workspace->shape.screens; screen++)
        script_round(&script, screen, 0, 1, 0);

    g_autoptr(GArray) launches = g_array_new(FALSE, FALSE, sizeof(struct launch));
    for (guint i = 0; i < script.launches->len; i++) {
        struct launch launch = g_array_index(script.launches, struct launch, i);
        bool repeated = i > 0 && launch.kernel == g_array_index(script.launches, struct launch, i - 1).kernel;
        if (!launch.kernel || repeated)
            continue;
        launch.blocks[0] = MIN(launch.blocks[0], WARM_UP_THREADS / launch.threads + 1);
        launch.blocks[1] = 1;
        if (strcmp(launch.stage, "zap") == 0)
            launch.args.end = 0; /* its list is not there yet */
        g_array_append_val(launches, launch);
    }
    g_autofree struct request *request = g_new0(struct request, 1);
    g_autofree struct reply *reply = g_new0(struct reply, 1);
    for (uint32_t level = 0; level < LEVELS; level++) {
        request->thresholds[level] = INFINITY;
        request->bars[level] = 0x8000;
    }
    workspace->warm = finish_script(&script, NULL, error) &&
                      gpu_write(pool->gpu, workspace->request, request, sizeof *request, error) &&
                      gpu_write(pool->gpu, workspace->reply, reply, sizeof *reply, error) &&
                      gpu_run_aside(pool->gpu, (struct launch *)launches->data, launches->len, error);
    return workspace->warm;
}

/* No job gets a shape before it has passed, so the trial has the workspace to itself. */
static bool prove(struct job_pool *pool, const struct job *job, GError **error)
{
    const struct shape *shape = &job->workspace->shape;
    for (guint i = 0; i < pool->proven->len; i++) {
        if (memcmp(&g_array_index(pool->proven, struct shape, i), shape, sizeof *shape) == 0)
            return true;
    }
    if (!trial_run(job_script(pool, job), error))
        return false;
    g_array_append_vals(pool->proven, shape, 1);
    return true;
}

static bool write_scripts(struct job_pool *pool, struct job *job, const struct job_spec *spec, GError **error)
{
    struct script script = job_script(pool, job);
    script_brackets(&script);
    if (!finish_script(&script, &job->brackets, error))
        return false;
    script = job_script(pool, job);
    g_array_set_size(job->step_ends, 0);
    script_setup(&script, spec, job->step_ends);
    return finish_script(&script, &job->setup, error);
}

static struct job *create_job(struct job_pool *pool, const struct shape *shape, const struct job_spec *spec,
                              GError **error)
{
    release_idle(pool, shape);
    struct job *job = g_new0(struct job, 1);
    job->args = shape_arguments(shape, spec);
    job->zap_capacity = MAX(2 * spec->zap_count, LEAST_ZAP_CAPACITY);
    job->brackets = g_array_new(FALSE, FALSE, sizeof(struct launch));
    job->setup = g_array_new(FALSE, FALSE, sizeof(struct launch));
    job->step_ends = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    for (uint32_t kind = 0; kind < BATCH_KINDS; kind++)
        job->clippers[kind] = clipper_create();
    struct job_memory *memory = &job->memory;
    job->workspace = share_workspace(pool, shape, &job->args, error);
    if (job->workspace)
        memory->series = gpu_allocate(pool->gpu, sizeof(float) * (spec->samples + 1), error);
    if (memory->series)
        memory->best = gpu_allocate(pool->gpu, sizeof(float) * BEST_WORDS, error);
    if (memory->best)
        memory->zaps = gpu_allocate(pool->gpu, sizeof(struct zap_bin) * job->zap_capacity, error);
    if (memory->zaps && write_scripts(pool, job, spec, error) && make_chains(pool, job, error) &&
        (job->workspace->warm || warm_up(pool, job, error)) && prove(pool, job, error)) {
        bool pinned = gpu_pin(pool->gpu, &job->pinned, sizeof(float) * spec->samples, NULL);
        job->samples = pinned ? job->pinned.data : g_new(float, spec->samples);
        return job;
    }
    destroy_job(pool, job);
    release_idle(pool, NULL);
    return NULL;
}

/* The other arguments follow from the shape. */
static bool same_search(const struct arguments *a, const struct arguments *b)
{
    return a->samples == b->samples && a->first_bin == b->first_bin && a->fundamentals == b->fundamentals &&
           a->harmonics == b->harmonics && a->resampler == b->resampler && a->step == b->step &&
           a->rate == b->rate;
}

static struct job *find_job(struct job_pool *pool, const struct shape *shape, const struct job_spec *spec,
                            GError **error)
{
    struct arguments args = shape_arguments(shape, spec);
    for (guint i = 0; i < pool->idle->len; i++) {
        struct job *job = pool->idle->pdata[i];
        if (memcmp(&job->workspace->shape, shape, sizeof *shape) != 0 || !same_search(&job->args, &args) ||
            job->zap_capacity < spec->zap_count)
            continue;
        return write_scripts(pool, job, spec, error) ? g_ptr_array_steal_index_fast(pool->idle, i) : NULL;
    }
    return create_job(pool, shape, spec, error);
}

/* Rules out the shape's path: the filter bank, then any screen, then the fused transform. Returns whether
 * another is left. */
static bool step_down(struct device_options *options, const struct shape *shape)
{
    if (shape->channel_pairs)
        options->two_pass_screen = true;
    else if (shape->screens)
        options->screen = SCREEN_OFF;
    else if (shape->fused)
        options->library_fft = true;
    return shape->fused;
}

static void say_given_up(const struct job_pool *pool, const GError *cause)
{
    if (pool->options.library_fft)
        log_warning("the device goes on with %s, which is slower: %s", gpu_library_name, cause->message);
    else
        log_warning("the device goes on without the %s, which is slower: %s",
                    pool->options.screen == SCREEN_OFF ? "screen" : "filter bank", cause->message);
}

bool job_pool_give_up_path(struct job_pool *pool, const GError *cause)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&pool->lock);
    if (!step_down(&pool->options, &pool->last_taken))
        return false;
    say_given_up(pool, cause);
    return true;
}

/* A path that is only too large for the free memory gets smaller rounds, or is left out for this job. One
 * that fails is given up for all, since its shapes share their text. */
static struct job *take_best_path(struct job_pool *pool, const struct job_spec *spec, GError **error)
{
    struct device_options options = pool->options;
    struct gpu_facts facts = pool->facts;
    g_autoptr(GError) fault = NULL;
    for (;;) {
        g_autoptr(GError) failure = NULL;
        struct shape shape = shape_choose(spec, &facts, &options);
        struct job *job = find_job(pool, &shape, spec, &failure);
        if (job) {
            pool->last_taken = shape;
            if (fault) {
                pool->options = options;
                say_given_up(pool, fault);
            }
            return job;
        }
        enum error_kind kind = error_kind(failure);
        if (kind == ERROR_DEVICE && !fault)
            fault = g_error_copy(failure);
        if (kind == ERROR_DEVICE_MEMORY && shape_shrink(spec, &facts, &options))
            continue;
        /* Only the filter bank needs more memory than the path after it. */
        if ((kind == ERROR_DEVICE_MEMORY && !shape.channel_pairs) || !step_down(&options, &shape)) {
            g_propagate_error(error, g_error_copy(fault && kind != ERROR_DEVICE_MEMORY ? fault : failure));
            return NULL;
        }
    }
}

struct job *job_pool_take(struct job_pool *pool, const struct job_spec *spec, GError **error)
{
    g_mutex_lock(&pool->lock);
    struct job *job = take_best_path(pool, spec, error);
    g_mutex_unlock(&pool->lock);
    if (!job)
        return NULL;
    job_spec_samples(spec, 0, spec->samples, job->samples);
    if (gpu_write(pool->gpu, job->memory.series, job->samples, sizeof(float) * spec->samples, error) &&
        (spec->zap_count == 0 ||
         gpu_write(pool->gpu, job->memory.zaps, spec->zaps, sizeof(struct zap_bin) * spec->zap_count, error)))
        return job;
    job_pool_return(pool, job);
    return NULL;
}

void job_pool_return(struct job_pool *pool, struct job *job)
{
    g_mutex_lock(&pool->lock);
    g_ptr_array_add(pool->idle, job);
    g_mutex_unlock(&pool->lock);
}
