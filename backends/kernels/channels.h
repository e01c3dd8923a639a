/* The sizes of the filter-bank screen, and where it keeps things. docs/kernels.md describes its route. */
#ifndef PULSARD_KERNELS_CHANNELS_H
#define PULSARD_KERNELS_CHANNELS_H

#ifndef __OPENCL_VERSION__
#include "backends/kernels/interface.h"
#endif

#define CHANNEL_SAMPLES (1 << 22) /* the length of series that it takes, padded threefold */
#define CHANNEL_LIMIT 2048
#define CHANNEL_BINS 3072 /* channel c starts at bin CHANNEL_BINS * c */

/* Segment s has HOPS hops of samples, of which the last starts at HOP * s. Four segments make a quad. */
#define HOP 3072
#define HOPS 5
#define QUADS (((CHANNEL_SAMPLES - 1) / HOP + HOPS + 3) / 4)
#define SLOTS 1408    /* points of a channel */
#define EMPTY_QUADS 5 /* before a channel's first, which centre it; they are never stored */

#define POOL_RUN 128              /* samples that have one address */
#define STRIPES (12 * QUADS + 12) /* of eight runs */

/* The pool, in fours of halves: the series four times, each one sample further on, so that any run can be
 * read aligned; a run of zeros; then a series of patches for each template in flight. */
#define POOL_ZEROS CHANNEL_SAMPLES
#define POOL_PATCHES (POOL_ZEROS + POOL_RUN / 4)

/* For a variance near 3. Values stay large through the first pass: in a gap, subnormals would round alike in
 * every segment and add up to spurs. */
#define SERIES_SCALE 0.25f
#define WINDOW_SCALE 0.25f
#define ZOOM_SCALE (1 / 128.0f)
#define CHANNEL_GAIN 10 /* its powers are this many times the true ones, and a cell counts them in a byte */

/* The weight of the nearest even bins in an odd one. */
#define FIRST_TAP 0.62172f

/* The power of a line beyond the last channel at which its leak widens the margin, and passes even that. */
#define GLARE_LEAKY 1400
#define GLARE_DOUBTFUL 30000

#define ZOOM_THREADS 128
#define CHANNEL_SUSPECTS (1 << 21) /* in a round */

/* All in halves. The factors of a transform of 32 points are 16 complex numbers, in four parts. */
struct channel_tables {
    uint16_t window[2][HOPS * HOP]; /* the second has the other sign */
    uint16_t split_first[4][2][8], split_second[4][64][8], zoom_first[4][2][8], zoom_second[4][64][8];
    uint16_t gains[2][CHANNEL_BINS / 16][8]; /* undo the window's droop */
};

/* What a lane's kernels hand on, besides the channels and the power. */
struct channel_lists {
    uint32_t places[UNIT_LIMIT][8][STRIPES][2]; /* in the pool: [pair][run of the stripe][stripe][template] */
    /* The largest of four powers, rounded, in a byte for each template. Slack lets the last sums read on. */
    uint16_t cells[UNIT_LIMIT][CHANNEL_LIMIT * CHANNEL_BINS / 4 + BOUND_THREADS * BOUND_SPAN];
    uint32_t suspects[CHANNEL_SUSPECTS];
    uint32_t suspect_count;
};

/* They reach past the last harmonic, so that every line is seen that leaks much into one. */
INLINE uint32_t channel_count(const struct arguments args)
{
    uint32_t wanted = 2 * args.used_columns + 4;
    return wanted < CHANNEL_LIMIT ? wanted : CHANNEL_LIMIT;
}

/* Output m of a segment is channel 2m, or beyond the middle the conjugate of channel 4095 - 2m. Two outputs
 * of a quad lie together, so that `split` writes pieces of 64 bytes and a block of `zoom` reads one stretch.
 */
INLINE uint32_t channel_index(uint32_t pair, uint32_t m, uint32_t quad)
{
    return pair * (CHANNEL_LIMIT * SLOTS) + (m / 2 * SLOTS + 4 * quad) * 2 + m % 2 * 4;
}

INLINE uint32_t channel_of_output(uint32_t m)
{
    return m < CHANNEL_LIMIT / 2 ? 2 * m : 2 * CHANNEL_LIMIT - 1 - 2 * m;
}

/* Within 1024 bins the power lies as `zoom` stores it, in whole lines for each warp. */
INLINE uint32_t zoomed_index(const struct arguments args, uint32_t pair, uint32_t bin)
{
    return pair * channel_count(args) * CHANNEL_BINS + bin / 1024 * 1024 + bin / 4 % 4 * 256 +
           bin / 16 % 64 * 4 + bin % 4;
}

#endif
