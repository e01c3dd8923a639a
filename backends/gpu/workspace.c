#include "backends/gpu/workspace.h"

#include "backends/gpu/tables.h"
#include "backends/kernels/layout.h"

static bool allocate(struct gpu *gpu, struct gpu_buffer **buffer, size_t bytes, GError **error)
{
    *buffer = gpu_allocate(gpu, bytes, error);
    return *buffer != NULL;
}

/* Lane 0 also takes whitening's way back, which has no padding. */
static bool allocate_fused(struct gpu *gpu, struct workspace *workspace, uint32_t index,
                           const struct arguments *args, GError **error)
{
    const struct shape *shape = &workspace->shape;
    struct lane *lane = &workspace->lanes[index];
    size_t units = shape->units, pairs = shape->screens ? units : units / 2;
    size_t work = units * MAX(2 * (size_t)args->columns * args->filled_rows, power_size(*args));
    size_t suspects = 2 * pairs * args->used_columns * row_count(*args) / SUSPECT_SPAN;
    size_t partials = MAX(2 * pairs * tile_count(*args), PLAIN_BLOCKS);
    size_t middle = units * shape->padded, peaks = MAX(peak_index(*args, pairs, 0, 0), suspects);
    if (shape->channel_pairs) {
        work = MAX(work, (size_t)shape->channel_pairs * zoomed_size(*args));
        middle = MAX(middle, 2 * (size_t)channel_index(shape->channel_fold, shape->channel_slots,
                                                       shape->channel_pairs, 0));
        peaks = MAX(peaks, sizeof(struct channel_lists) / sizeof(uint32_t) +
                               first_cell(*args, shape->channel_pairs) / 2);
    }
    return allocate(gpu, &lane->work, sizeof(float) * MAX(work, index ? 0 : shape->padded), error) &&
           allocate(gpu, &lane->middle, sizeof(float) * middle, error) &&
           allocate(gpu, &lane->peaks, sizeof(uint32_t) * peaks, error) &&
           allocate(gpu, &lane->notes, sizeof(struct notes) + sizeof(float) * partials, error);
}

/* The pool has room for the longest series of the shape. */
static bool allocate_filter_bank(struct gpu *gpu, struct workspace *workspace, const struct arguments *args,
                                 GError **error)
{
    uint32_t templates = 2 * workspace->shape.channel_pairs * workspace->shape.lanes;
    size_t fours = pool_patches(2 * args->columns * args->filled_rows, templates);
    g_autofree struct channel_tables *tables = g_new0(struct channel_tables, 1);
    tables_fill(tables, &workspace->shape);
    return allocate(gpu, &workspace->pool, 4 * sizeof(uint16_t) * fours, error) &&
           allocate(gpu, &workspace->tables, sizeof *tables, error) &&
           gpu_write(gpu, workspace->tables, tables, sizeof *tables, error);
}

static bool allocate_library(struct gpu *gpu, struct workspace *workspace, GError **error)
{
    struct lane *lane = &workspace->lanes[0];
    uint32_t points = workspace->shape.padded / 2;
    if (!allocate(gpu, &lane->middle, 2 * sizeof(float) * points, error))
        return false;
    workspace->fft = gpu_fft_create(gpu, points, lane->middle, error);
    return workspace->fft && allocate(gpu, &lane->work, 2 * sizeof(float) * points, error) &&
           allocate(gpu, &lane->notes, sizeof(struct notes) + sizeof(float) * PLAIN_BLOCKS, error);
}

struct workspace *workspace_create(struct gpu *gpu, const struct shape *shape, const struct arguments *args,
                                   GError **error)
{
    struct workspace *workspace = g_new0(struct workspace, 1);
    workspace->shape = *shape;
    size_t bins = shape->padded / 2 + 1;
    bool made = allocate(gpu, &workspace->request, sizeof(struct request), error) &&
                allocate(gpu, &workspace->reply, sizeof(struct reply), error);
    for (uint32_t i = 0; made && i < shape->lanes; i++)
        made = shape->fused ? allocate_fused(gpu, workspace, i, args, error)
                            : allocate_library(gpu, workspace, error);
    if (made && shape->whitens)
        made = allocate(gpu, &workspace->spectrum, 2 * sizeof(float) * bins, error) &&
               allocate(gpu, &workspace->gains, sizeof(float) * bins, error);
    if (made && shape->channel_pairs)
        made = allocate_filter_bank(gpu, workspace, args, error);
    if (made)
        return workspace;
    workspace_destroy(gpu, workspace);
    return NULL;
}

void workspace_destroy(struct gpu *gpu, struct workspace *workspace)
{
    if (workspace->fft)
        gpu_fft_destroy(gpu, workspace->fft);
    for (uint32_t i = 0; i < LANE_LIMIT; i++) {
        const struct lane *lane = &workspace->lanes[i];
        gpu_free(gpu, lane->work);
        gpu_free(gpu, lane->middle);
        gpu_free(gpu, lane->peaks);
        gpu_free(gpu, lane->notes);
    }
    gpu_free(gpu, workspace->request);
    gpu_free(gpu, workspace->reply);
    gpu_free(gpu, workspace->spectrum);
    gpu_free(gpu, workspace->gains);
    gpu_free(gpu, workspace->pool);
    gpu_free(gpu, workspace->tables);
    g_free(workspace);
}
