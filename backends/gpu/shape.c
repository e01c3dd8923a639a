#include "backends/gpu/shape.h"

#include <string.h>

#include "backends/kernels/channels.h"
#include "backends/kernels/layout.h"

/* Rounds that suit a card of this size are too small for it to be worth shrinking them further. */
#define LEAST_MEMORY (1ULL << 30)

/* Every padded length of 2^n and 3 * 2^n from 2^20 to 2^25. */
static const struct {
    uint32_t radix, residues, fold;
} cuts[] = {
    {16, 2, 1}, {16, 3, 1}, {16, 4, 1}, {16, 6, 1}, {32, 2, 1}, {32, 3, 1},
    {32, 4, 1}, {32, 6, 1}, {32, 8, 1}, {32, 6, 2}, {32, 8, 2},
};

/* The kinds of channel in the filter bank, the cheapest first. The taps limit the segments, and so the share
 * of the padded length that may be samples. */
static const struct {
    uint32_t bins, slots, segments;
    bool filled; /* only for just that many segments, which saves `zoom` from counting them */
} zooms[] = {
    {4096, NARROW_SLOTS, NARROW_SEGMENTS},       /* a quarter */
    {3072, NARROW_SLOTS, NARROW_SEGMENTS, true}, /* a third, as in Einstein@Home's tasks */
    {3072, NARROW_SLOTS, NARROW_SEGMENTS},       /* less */
    {3072, WIDE_SLOTS, WIDE_SEGMENTS},           /* 0.385, the most that a .dat or .tim has by default */
    {2048, NARROW_SLOTS, NARROW_SEGMENTS},       /* a half */
    {1536, SLOT_LIMIT, SEGMENT_LIMIT},           /* all, with no taps */
    {1024, NARROW_SLOTS, NARROW_SEGMENTS},       /* all */
};

static uint32_t round_up(uint32_t value, uint32_t step)
{
    return (value + step - 1) / step * step;
}

/* Two lanes fill each other's gaps, and several transforms in a launch save launches. Both cost memory, so
 * where launches are costly it all goes to the latter. */
static void choose_rounds(struct shape *shape, const struct gpu_facts *facts)
{
    bool roomy = facts->memory_bytes / 128 > shape->padded && !facts->is_cpu;
    uint32_t in_flight = !roomy                     ? 2
                         : shape->padded > 1U << 23 ? 4
                         : shape->padded > 1U << 22 ? 8
                                                    : 2 * UNIT_LIMIT;
    if (roomy && facts->costly_launches && facts->memory_bytes / 1024 > shape->padded)
        in_flight = UNIT_LIMIT; /* a card that large is fast enough for the launches to matter */
    shape->lanes = roomy && !facts->costly_launches ? LANE_LIMIT : 1;
    shape->units = MIN(in_flight / shape->lanes, UNIT_LIMIT);
}

/* A round shares one reading of the series, so it should be large, but it may take only an eleventh of the
 * memory on each lane. That is for the patches, the channels and the power. */
static uint32_t channel_pairs(const struct shape *shape, const struct gpu_facts *facts)
{
    uint64_t samples = 2ULL * ROW_LENGTH * shape->fold * shape->filled_rows;
    uint64_t bytes = 4 * samples + 8ULL * channel_index(shape->channel_fold, shape->channel_slots, 1, 0) +
                     2ULL * shape->padded;
    uint32_t pairs = facts->is_cpu ? 2 : PAIR_LIMIT / shape->lanes;
    while (pairs > 2 && 11 * bytes * pairs > facts->memory_bytes)
        pairs /= 2;
    return pairs;
}

static void choose_channels(struct shape *shape, uint32_t samples, const struct gpu_facts *facts)
{
    for (size_t i = 0; !shape->channel_pairs && i < G_N_ELEMENTS(zooms); i++) {
        uint32_t fold = shape->padded / zooms[i].bins;
        if (shape->padded % zooms[i].bins || fold % 3 == 0 || fold < LEAST_FOLD || fold > FOLD_LIMIT)
            continue;
        uint32_t segments = segment_count(samples, fold);
        if (zooms[i].filled ? segments != zooms[i].segments : segments > zooms[i].segments)
            continue;
        shape->zoom_variant = zooms[i].filled ? segments : zooms[i].slots;
        shape->channel_bins = zooms[i].bins;
        shape->channel_slots = zooms[i].slots;
        shape->channel_fold = fold;
        shape->channel_pairs = channel_pairs(shape, facts);
    }
}

struct shape shape_choose(const struct job_spec *spec, const struct gpu_facts *facts,
                          const struct device_options *options)
{
    struct shape shape = {.padded = spec->padded,
                          .resampler = spec->resampler,
                          .whitens = spec->zone_count > 0,
                          .lanes = 1,
                          .units = 1};
    /* The fused kernels leave out the first and the last bin. */
    if (options->library_fft || spec->first_bin == 0 || spec->harmonics > spec->padded / 2)
        return shape;
    for (size_t i = 0; i < G_N_ELEMENTS(cuts); i++) {
        uint32_t chunk = cuts[i].radix * cuts[i].radix, rows = cuts[i].residues * chunk * cuts[i].fold;
        if (2 * rows * ROW_LENGTH != spec->padded)
            continue;
        uint32_t row_samples = 2 * ROW_LENGTH * cuts[i].fold;
        shape.fused = true;
        shape.radix = cuts[i].radix;
        shape.residues = cuts[i].residues;
        shape.fold = cuts[i].fold;
        shape.filled_rows = round_up(spec->samples, row_samples * chunk) / row_samples;
        shape.used_columns = round_up(MAX(spec->harmonics, 1), rows * TILE_COLUMNS) / rows;
        /* Half precision has the range, and the screen's margin holds, only for noise of a known level. */
        shape.screens = shape.whitens && facts->has_half && options->screen != SCREEN_OFF &&
                        (facts->fast_half || options->screen == SCREEN_ON);
        choose_rounds(&shape, facts);
        if (shape.screens && !options->two_pass_screen)
            choose_channels(&shape, spec->samples, facts);
    }
    return shape;
}

bool shape_shrink(const struct job_spec *spec, struct gpu_facts *facts, const struct device_options *options)
{
    const struct shape before = shape_choose(spec, facts, options);
    while (facts->memory_bytes > LEAST_MEMORY) {
        facts->memory_bytes = MAX(facts->memory_bytes / 2, LEAST_MEMORY);
        const struct shape after = shape_choose(spec, facts, options);
        if (memcmp(&before, &after, sizeof before) != 0)
            return true;
    }
    return false;
}

struct arguments shape_arguments(const struct shape *shape, const struct job_spec *spec)
{
    return (struct arguments){
        .samples = spec->samples,
        .padded = spec->padded,
        .first_bin = spec->first_bin,
        .fundamentals = spec->fundamentals,
        .harmonics = spec->harmonics,
        .resampler = spec->resampler,
        .step = spec->step,
        .rate = spec->rate,
        .columns = shape->fused ? ROW_LENGTH * shape->fold : 1,
        .filled_rows = shape->fused ? shape->filled_rows : spec->padded / 2,
        .group = shape->residues * shape->radix,
        .groups_log = shape->fused ? g_bit_storage(shape->radix * shape->fold) - 1 : 0,
        .used_columns = shape->used_columns,
    };
}

uint32_t shape_round_size(const struct shape *shape, bool screen)
{
    if (!screen)
        return shape->units;
    return 2 * (shape->channel_pairs ? shape->channel_pairs : shape->units);
}
