/* The sizes of the filter-bank screen, and where it keeps things. docs/kernels.md describes its route.
 *
 * Its sizes follow from the `fold`, a power of two. There are fold / 2 channels of padded / fold bins each,
 * and a stripe is a quarter of a fold of samples. */
#ifndef PULSARD_KERNELS_CHANNELS_H
#define PULSARD_KERNELS_CHANNELS_H

#ifndef __OPENCL_VERSION__
#include "backends/kernels/interface.h"
#endif

#define LEAST_FOLD 512
#define FOLD_LIMIT 16384
#define CHANNEL_BIN_LIMIT 4096

/* A hop is three stripes. Segment s has HOPS hops of samples, of which the last is hop s of the series. */
#define HOPS 5
#define NARROW_SEGMENTS 1372
#define WIDE_SEGMENTS 1584
#define SEGMENT_LIMIT 2052
#define STRIPE_LIMIT (3 * (SEGMENT_LIMIT + HOPS - 1))

/* A channel has a point for each segment, in the middle of its slots. The others are never stored. */
#define NARROW_SLOTS 1408
#define WIDE_SLOTS 1600
#define SLOT_LIMIT 2112

#define POOL_RUN 128 /* samples that have one address */

/* For a variance near 3. Values stay large through the first pass: in a gap, subnormals would round alike in
 * every segment and add up to spurs. */
#define SERIES_SCALE 0.25f
#define ZOOM_SCALE (1 / 128.0f)
#define CHANNEL_GAIN 10 /* its powers are this many times the true ones, and a cell counts them in a byte */

/* The power of a line beyond the last channel at which its leak widens the margin, and passes even that. */
#define GLARE_LEAKY 1400
#define GLARE_DOUBTFUL 30000

#define ZOOM_THREADS 128
#define PAIR_LIMIT 16              /* of templates, in the rounds of all lanes together */
#define CHANNEL_SUSPECTS (1 << 21) /* in a round */

/* All in halves. The factors of a transform of 32 points are 16 complex numbers, in four parts. */
struct channel_tables {
    uint16_t split_first[4][FOLD_LIMIT / 2048][8], split_second[4][FOLD_LIMIT / 64][8];
    uint16_t zoom_first[4][2][8], zoom_second[4][64][8];
    uint16_t gains[2][CHANNEL_BIN_LIMIT / 16][8];  /* undo the window's droop */
    uint16_t window[2][3 * HOPS * FOLD_LIMIT / 4]; /* the second has the other sign */
};

/* What a lane's kernels hand on, besides the channels and the power. */
struct channel_lists {
    /* In the pool: [pair][run of the stripe][stripe][template] */
    uint32_t places[PAIR_LIMIT][FOLD_LIMIT / 4 / POOL_RUN][STRIPE_LIMIT][2];
    uint32_t suspects[CHANNEL_SUSPECTS];
    uint32_t suspect_count, rest_of_line[63];
    uint16_t cells[8]; /* and on: the largest of four powers, rounded, in a byte for each template */
};

/* They come in fours, called quads. */
INLINE uint32_t segment_count(uint32_t samples, uint32_t fold)
{
    return ((samples - 1) / (fold / 4 * 3) + HOPS + 3) / 4 * 4;
}

INLINE uint32_t first_slot(uint32_t slots, uint32_t segments)
{
    return (slots - segments + 4) / 8 * 4;
}

/* They reach past the last harmonic, so that every line is seen that leaks much into one. */
INLINE uint32_t channel_count(const struct arguments args, uint32_t fold)
{
    uint32_t wanted = args.used_columns * fold / (2 * ROW_LENGTH) + 4;
    return wanted < fold / 2 ? wanted : fold / 2;
}

/* The pool, in fours of halves: the series four times, each one sample further on, so that any run can be
 * read aligned; a run of zeros; then a series of patches for each template in flight. Each is this long. */
INLINE uint32_t pool_series(uint32_t samples)
{
    return (samples + 4 * THREADS - 1) / (4 * THREADS) * THREADS;
}

INLINE uint32_t pool_patches(uint32_t samples, uint32_t which)
{
    return (4 + which) * pool_series(samples) + POOL_RUN / 4;
}

/* Output m of a segment is channel 2m, or beyond the middle the conjugate of channel fold - 1 - 2m. Two
 * outputs lie together, so that `split` writes a quad in pieces of 64 bytes and a block of `zoom` reads one
 * stretch. */
INLINE uint32_t channel_index(uint32_t fold, uint32_t slots, uint32_t pair, uint32_t m)
{
    return (pair * (fold / 4) + m / 2) * 2 * slots + m % 2;
}

INLINE uint32_t channel_of_output(uint32_t fold, uint32_t m)
{
    return m < fold / 4 ? 2 * m : fold - 1 - 2 * m;
}

/* The room for one pair's power, which holds four channels more than the harmonics need. */
INLINE uint32_t zoomed_size(const struct arguments args)
{
    return args.used_columns * (args.padded / (2 * ROW_LENGTH)) + 4 * CHANNEL_BIN_LIMIT;
}

/* Within 1024 bins the power lies as `zoom` stores it, in whole lines for each warp. */
INLINE uint32_t zoomed_index(const struct arguments args, uint32_t pair, uint32_t bin)
{
    return pair * zoomed_size(args) + bin / 1024 * 1024 + bin / 4 % 4 * 256 + bin / 16 % 64 * 4 + bin % 4;
}

/* Slack lets the last sums read on. */
INLINE uint32_t first_cell(const struct arguments args, uint32_t pair)
{
    return pair * (zoomed_size(args) / 4 + BOUND_THREADS * BOUND_SPAN);
}

/* `zoom` finds 1536 points of a channel's spectrum, and its bins lie on or between those. This is how far bin
 * i lies from the first point, in eighths. */
INLINE int bin_eighths(int bins, int i)
{
    return 8 * 1536 / bins * i;
}

/* The weight of point j, from 1 - TAP_REACH to TAP_REACH, in a bin that lies `eighths` after point 0. Each
 * row is a least-squares fit of that shift, over the times that hold data: the narrow or the wide segments.
 */
#define TAP_REACH(slots) ((slots) > NARROW_SLOTS ? 8 : 5)

INLINE float tap(int slots, int eighths, int j)
{
    const float narrow[3][10] = {
        {.00251f, -.01053f, .03088f, -.08806f, .96411f, .13812f, -.05330f, .02317f, -.00868f, .00220f},
        {.00450f, -.01862f, .05360f, -.14550f, .88406f, .29525f, -.10453f, .04430f, -.01639f, .00412f},
        {.00571f, -.02341f, .06620f, -.17225f, .76674f, .46048f, -.14617f, .06020f, -.02196f, .00547f},
    };
    const float halfway[2][8] = {
        {.62172f, -.17082f, .06807f, -.02444f, .00601f},
        {.63004f, -.19314f, .09765f, -.05341f, .02846f, -.01389f, .00576f, -.00173f},
    };
    return eighths == 4  ? halfway[slots > NARROW_SLOTS][j > 0 ? j - 1 : -j]
           : eighths < 4 ? narrow[eighths - 1][4 + j]
                         : narrow[7 - eighths][5 - j];
}

#endif
