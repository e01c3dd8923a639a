/* Where the fused transform keeps things.
 *
 * Two samples make a complex point, and the M / 2 points a matrix: point = column + columns * row. After
 * transforms down the columns and along the rows, bin = row + rows * column. Rows come in groups of
 * `args.group`, and a row's place in its group is its residue.
 *
 * A real spectrum needs row k together with its mirror, row -k. So the rows go in pairs: one with a residue
 * below half a group, and the conjugate of its mirror. Each pair gives the "rising" bins k of its first row,
 * and the "falling" bins M / 2 - k of the mirror. Rows whose residue is exactly half a group mirror one
 * another; their pairs come last, after the regular ones. A block of the row pass takes four pairs. */
#ifndef PULSARD_KERNELS_LAYOUT_H
#define PULSARD_KERNELS_LAYOUT_H

#ifndef __OPENCL_VERSION__
#include "backends/kernels/interface.h"
#endif

INLINE uint32_t row_count(const struct arguments args)
{
    return args.group << args.groups_log;
}

INLINE uint32_t row_blocks(const struct arguments args)
{
    return (row_count(args) + (1u << args.groups_log)) / 8;
}

/* Between the passes, slots 2t and 2t + 1 of a group hold the pair of residue t. Residue 0 is its own mirror,
 * which frees slot 1 for the residue at half a group. Eight slots of a column lie together, so that the
 * column pass writes pieces of 64 bytes and a block of the row pass reads one stretch. */
INLINE uint32_t middle_index(uint32_t slot, uint32_t column, uint32_t columns)
{
    return (slot / 8 * columns + column) * 8 + slot % 8;
}

/* The power stays in the order in which it is made: [block][falling][column][pair within the block]. */
INLINE uint32_t power_size(const struct arguments args)
{
    return row_blocks(args) * 8 * args.used_columns;
}

INLINE uint32_t power_place(const struct arguments args, uint32_t column, uint32_t group, uint32_t residue)
{
    uint32_t groups = 1u << args.groups_log, middle = args.group / 2;
    uint32_t falling = residue == middle ? 2 * group >= groups : residue > middle;
    if (falling) {
        group = groups - 1 - group;
        residue = args.group - residue;
    }
    uint32_t pair = residue == middle ? groups * middle + group : group * middle + residue;
    return ((pair / 4 * 2 + falling) * args.used_columns + column) * 4 + pair % 4;
}

INLINE uint32_t power_index(const struct arguments args, uint32_t bin)
{
    uint32_t group = bin / args.group;
    return power_place(args, group >> args.groups_log, group & ((1u << args.groups_log) - 1),
                       bin % args.group);
}

/* For each block and column there are three peaks: of its four rising bins, of its first falling bin, and of
 * the other three. Four falling bins that start at a multiple of four span two blocks. */
enum peak_kind { PEAK_RISING, PEAK_FIRST, PEAK_REST };

INLINE uint32_t peak_index(const struct arguments args, uint32_t unit, uint32_t block, uint32_t kind)
{
    return ((unit * row_blocks(args) + block) * 3 + kind) * args.used_columns;
}

/* A cell bounds four neighbouring powers of two templates. Slack lets the last block of sums read on. */
INLINE uint32_t cell_count(const struct arguments args)
{
    return args.used_columns * (row_count(args) / 4) + BOUND_THREADS * BOUND_SPAN / 2;
}

INLINE uint32_t tile_count(const struct arguments args)
{
    return args.columns / TILE_COLUMNS * (args.filled_rows / TILE_ROWS);
}

#endif
