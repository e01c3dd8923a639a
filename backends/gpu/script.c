#include "backends/gpu/script.h"

#include <math.h>

#include "backends/kernels/channels.h"
#include "backends/kernels/layout.h"

struct variant {
    uint32_t screen, a, b;
};

#define PLAIN ((struct variant){0})
#define HALVES ((struct variant){.screen = 1})
#define BUFFERS(...) ((struct gpu_buffer *[LAUNCH_BUFFERS - 2]){__VA_ARGS__})
#define GRID(...) ((const uint32_t[3]){__VA_ARGS__})

static uint32_t blocks_for(uint64_t items, uint32_t in_block)
{
    return (uint32_t)MAX((items + in_block - 1) / in_block, 1);
}

/* The launch stays valid until the next is added. Dimensions left at zero count as one. */
static struct launch *add_sized(struct script *script, const char *stage, struct variant variant,
                                const uint32_t *blocks, uint32_t threads, struct gpu_buffer *const *buffers)
{
    struct launch launch = {.stage = stage, .threads = threads, .args = script->args};
    char name[64];
    g_snprintf(name, sizeof name, "%s_%u_%u_%u", stage, variant.screen, variant.a, variant.b);
    if (!script->error)
        launch.kernel = gpu_kernel(script->gpu, name, threads, &script->error);
    for (size_t i = 0; i < G_N_ELEMENTS(launch.blocks); i++)
        launch.blocks[i] = MAX(blocks[i], 1);
    launch.buffers[0] = script->workspace->request;
    launch.buffers[1] = script->workspace->reply;
    for (size_t i = 2; i < LAUNCH_BUFFERS; i++)
        launch.buffers[i] = buffers[i - 2];
    g_array_append_val(script->launches, launch);
    return &g_array_index(script->launches, struct launch, script->launches->len - 1);
}

/* A plain kernel with a thread for each item. */
static struct launch *add(struct script *script, const char *stage, uint64_t items,
                          struct gpu_buffer *const *buffers)
{
    struct launch *launch =
        add_sized(script, stage, PLAIN, GRID(blocks_for(items, THREADS)), THREADS, buffers);
    launch->args.end = (uint32_t)items;
    return launch;
}

struct arguments *script_plain(struct script *script, const char *stage, uint64_t items,
                               struct gpu_buffer *first, struct gpu_buffer *second)
{
    return &add(script, stage, items, BUFFERS(first, second))->args;
}

static void add_library_transform(struct script *script)
{
    struct launch launch = {.stage = gpu_library_name};
    g_array_append_val(script->launches, launch);
}

static struct launch *add_columns(struct script *script, bool screen, const struct lane *lane, uint32_t units)
{
    const struct shape *shape = &script->workspace->shape;
    return add_sized(script, "columns", (struct variant){screen, shape->radix, shape->residues},
                     GRID(script->args.columns, 1, units), script->args.group,
                     BUFFERS(lane->work, lane->middle, lane->notes));
}

void script_brackets(struct script *script)
{
    add(script, "begin", 1, BUFFERS(NULL));
    add(script, "end", 1, BUFFERS(NULL));
}

/* The packed points' buffer, as the transform wants them. */
static struct gpu_buffer *packed_buffer(const struct workspace *workspace)
{
    return workspace->shape.fused ? workspace->lanes[0].work : workspace->lanes[0].middle;
}

static void add_transform_to_spectrum(struct script *script)
{
    const struct workspace *workspace = script->workspace;
    const struct lane *lane = &workspace->lanes[0];
    if (workspace->shape.fused) {
        add_columns(script, false, lane, 1);
        add_sized(script, "rows", (struct variant){0, workspace->shape.fold, 1},
                  GRID(row_blocks(script->args)), THREADS,
                  BUFFERS(lane->middle, workspace->spectrum, lane->peaks));
    } else {
        add_library_transform(script);
        add(script, "plain_spectrum", script->args.padded / 4 + 1,
            BUFFERS(lane->middle, workspace->spectrum));
    }
}

static void end_step(const struct script *script, GArray *step_ends)
{
    uint32_t end = script->launches->len;
    g_array_append_val(step_ends, end);
}

/* A window of 1000 bins costs about a dozen templates over the whole spectrum; wider ones add to that. */
static void add_medians(struct script *script, const struct job_spec *spec, GArray *step_ends)
{
    const struct workspace *workspace = script->workspace;
    for (const struct median_zone *zone = spec->zones; zone < spec->zones + spec->zone_count; zone++) {
        uint32_t pieces = 8 + zone->box / 1000;
        uint32_t piece =
            THREADS * MAX(blocks_for(spec->padded / 2 / pieces, THREADS), 4 * script->compute_units);
        for (uint32_t first = zone->first; first < zone->end; first += piece) {
            uint32_t bins = MIN(piece, zone->end - first);
            struct arguments *args =
                &add(script, "median", bins, BUFFERS(workspace->spectrum, workspace->gains))->args;
            args->first = first;
            args->end = first + bins;
            args->box = zone->box;
            if (bins == piece)
                end_step(script, step_ends);
        }
    }
}

void script_to_spectrum(struct script *script)
{
    add(script, "pack_series", script->args.columns * script->args.filled_rows,
        BUFFERS(script->memory->series, packed_buffer(script->workspace)));
    add_transform_to_spectrum(script);
}

void script_from_spectrum(struct script *script)
{
    const struct workspace *workspace = script->workspace;
    struct arguments *args = &script->args;
    uint32_t filled_rows = args->filled_rows, points = args->padded / 2;
    args->filled_rows = points / args->columns;
    add(script, "pack_spectrum", points,
        BUFFERS(workspace->spectrum, workspace->gains, packed_buffer(workspace)));
    add_transform_to_spectrum(script);
    args->filled_rows = filled_rows;
    add(script, "unpack_series", args->samples, BUFFERS(workspace->spectrum, script->memory->series))
        ->args.scale = 1 / sqrtf((float)args->padded);
}

/* It starts early, since an orbit can move a line out of the last channels. */
static void add_glare(struct script *script)
{
    const struct workspace *workspace = script->workspace;
    uint32_t first = channel_count(script->args, workspace->shape.channel_fold) *
                     (workspace->shape.channel_bins / 16 * 15),
             bins = script->args.padded / 2 + 1 - first;
    struct launch *launch = add_sized(script, "glare", HALVES, GRID(blocks_for(bins, THREADS)), THREADS,
                                      BUFFERS(workspace->spectrum, workspace->gains, script->memory->best));
    launch->args.first = first;
    launch->args.end = bins;
}

static void add_whitening(struct script *script, const struct job_spec *spec, GArray *step_ends)
{
    const struct workspace *workspace = script->workspace;
    add(script, "clear", spec->padded / 2 + 1, BUFFERS(workspace->gains));
    script_to_spectrum(script);
    end_step(script, step_ends);
    add_medians(script, spec, step_ends);
    add(script, "zap", spec->zap_count, BUFFERS(script->memory->zaps, workspace->spectrum, workspace->gains));
    if (workspace->shape.channel_pairs)
        add_glare(script);
    script_from_spectrum(script);
}

void script_setup(struct script *script, const struct job_spec *spec, GArray *step_ends)
{
    const struct job_memory *memory = script->memory;
    struct gpu_buffer *notes = script->workspace->lanes[0].notes;
    add(script, "clear", BEST_WORDS, BUFFERS(memory->best));
    if (spec->zone_count)
        add_whitening(script, spec, step_ends);
    add(script, "series_sum", PLAIN_BLOCKS * THREADS, BUFFERS(memory->series, notes));
    add(script, "series_mean", 1, BUFFERS(memory->series, notes))->args.end = PLAIN_BLOCKS;
    end_step(script, step_ends);
}

static void add_library_round(struct script *script)
{
    const struct lane *lane = &script->workspace->lanes[0];
    add(script, "plain_resample", PLAIN_BLOCKS * THREADS,
        BUFFERS(script->memory->series, lane->middle, lane->notes));
    add(script, "plain_pad", PLAIN_BLOCKS * THREADS, BUFFERS(lane->middle, lane->notes));
    add_library_transform(script);
    add(script, "plain_power", script->args.padded / 4 + 1, BUFFERS(lane->middle, lane->work));
    add(script, "plain_sums", blocks_for(script->args.harmonics, PLAIN_TURNS),
        BUFFERS(lane->work, script->memory->best));
}

static void add_fused_round(struct script *script, bool screen, const struct lane *lane, uint32_t templates)
{
    const struct shape *shape = &script->workspace->shape;
    const struct arguments *args = &script->args;
    struct variant variant = {.screen = screen};
    uint32_t pairs = (templates + 1) / 2, units = screen ? pairs : templates;

    add_sized(script, "resample", (struct variant){screen, args->resampler},
              GRID(args->columns / TILE_COLUMNS, args->filled_rows / TILE_ROWS, units), THREADS,
              BUFFERS(script->memory->series, lane->work, lane->notes));
    if (!screen) {
        uint32_t empty_rows = args->filled_rows - args->samples / (2 * args->columns);
        add_sized(script, "pad", variant,
                  GRID(args->columns / (THREADS / 8), blocks_for(empty_rows, 64), units), THREADS,
                  BUFFERS(lane->work, lane->notes))
            ->args.box = shape->residues;
    }
    add_columns(script, screen, lane, units)->args.first = !screen;
    add_sized(script, "rows", (struct variant){screen, shape->fold, 0}, GRID(row_blocks(*args), 1, units),
              THREADS, BUFFERS(lane->middle, lane->work, lane->peaks));
    add_sized(script, "order", variant,
              GRID(args->used_columns / TILE_COLUMNS, 1U << args->groups_log, pairs), THREADS,
              BUFFERS(lane->work, lane->peaks, lane->middle, lane->notes));
    add_sized(script, "suspect", PLAIN,
              GRID(blocks_for(args->harmonics, BOUND_THREADS * BOUND_SPAN), 1, pairs), BOUND_THREADS,
              BUFFERS(lane->middle, lane->peaks, lane->notes));
    add_sized(script, "examine", variant, GRID(script->compute_units), THREADS,
              BUFFERS(lane->work, lane->peaks, script->memory->best, lane->notes));
}

/* Jobs share the pool, so each batch fills it anew. */
void script_before_rounds(struct script *script, bool screen)
{
    if (screen && script->workspace->shape.channel_pairs)
        add_sized(script, "halve", (struct variant){1, script->args.resampler},
                  GRID(pool_series(script->args.samples) / THREADS), THREADS,
                  BUFFERS(script->memory->series, script->workspace->pool));
}

static void add_filter_bank_round(struct script *script, const struct lane *lane, uint32_t templates)
{
    const struct workspace *workspace = script->workspace;
    const struct shape *shape = &workspace->shape;
    const struct arguments *args = &script->args;
    uint32_t pairs = (templates + 1) / 2, earlier = args->lane * shape_round_size(shape, true);
    uint32_t fold = shape->channel_fold, segments = segment_count(args->samples, fold);
    uint32_t runs = 3 * (segments + HOPS - 1) * (fold / 4 / POOL_RUN);

    script->args.box = fold;
    add_sized(script, "locate", (struct variant){1, args->resampler},
              GRID(blocks_for(runs, POOL_RUN), 1, 2 * pairs), POOL_RUN, BUFFERS(workspace->pool, lane->peaks))
        ->args.first = pool_patches(args->samples, earlier);
    struct launch *split = add_sized(script, "split", (struct variant){1, fold},
                                     GRID(pairs, blocks_for(segments, FOLD_LIMIT / fold)), THREADS,
                                     BUFFERS(workspace->tables, workspace->pool, lane->peaks, lane->middle));
    split->args.box = shape->channel_slots;
    split->args.first = first_slot(shape->channel_slots, segments);
    add_sized(script, "zoom", (struct variant){1, shape->channel_bins, shape->zoom_variant},
              GRID(channel_count(*args, fold) / 2, pairs), ZOOM_THREADS,
              BUFFERS(workspace->tables, lane->middle, lane->work, lane->peaks));
    add_sized(script, "byte_suspect", HALVES,
              GRID(blocks_for(args->harmonics, BOUND_THREADS * BOUND_SPAN), 1, pairs), BOUND_THREADS,
              BUFFERS(lane->peaks));
    add_sized(script, "byte_examine", HALVES, GRID(2 * script->compute_units), THREADS,
              BUFFERS(lane->work, lane->peaks, script->memory->best));
}

void script_round(struct script *script, bool screen, uint32_t lane, uint32_t templates, uint32_t advance)
{
    struct arguments saved = script->args;
    script->args.lane = lane;
    script->args.advance = advance;
    script->args.end = templates;
    /* Scaled ahead, the transform's doubled output squares to the power itself. */
    script->args.scale = (float)(0.5 * sqrt((screen ? SCREEN_GAIN : 1.0) / saved.padded));
    if (screen && script->workspace->shape.channel_pairs)
        add_filter_bank_round(script, &script->workspace->lanes[lane], templates);
    else if (script->workspace->shape.fused)
        add_fused_round(script, screen, &script->workspace->lanes[lane], templates);
    else
        add_library_round(script);
    script->args = saved;
}

struct gpu_buffer *script_ordered_power(struct script *script, bool screen)
{
    const struct lane *lane = &script->workspace->lanes[0];
    if (!script->workspace->shape.fused)
        return lane->work;
    bool zoomed = screen && script->workspace->shape.channel_pairs;
    add_sized(script, zoomed ? "zoom_unscramble" : "unscramble", (struct variant){screen},
              GRID(blocks_for(script->args.harmonics, THREADS)), THREADS, BUFFERS(lane->work, lane->middle));
    return lane->middle;
}

void script_copy(struct script *script)
{
    const struct lane *lane = &script->workspace->lanes[0];
    add(script, "copy", script->args.padded / 4, BUFFERS(lane->middle, lane->work));
}
