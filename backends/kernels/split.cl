/* The filter bank's first pass: a block cuts 12288 samples of the pair of templates BLOCK_X into channels.
 * Pairs come first in the grid, so that all of a round share each stretch of the series through the cache.
 *
 * With a fold of 4096 that is one quad, and each thread takes four samples of every stripe. Shorter stripes
 * leave threads for several quads. Longer ones have several pieces of 1024 samples, and the block takes only
 * part of a quad. Either way, it transforms eight rows of 1024 points. */

#ifndef PULSARD_KERNELS_SPLIT
#define PULSARD_KERNELS_SPLIT

/* Channels lie at odd multiples of 1 / (2 * fold), so a segment folds to four stripes with alternating signs,
 * and those to two complex ones, for even and odd outputs. Nothing needs unpacking afterwards. This gives the
 * real and imaginary part of each, for two neighbouring samples of one template. */
INLINE void fold_segment(real *parts, const real *samples, const real *window, int segment)
{
    real u[4], root_half = real_of(0.70710678f);
    UNROLL for (int q = 0; q < 3 * HOPS; q++)
    {
        int h = 3 * segment + q;
        real weight = h / 4 % 2 ? real_neg(window[q]) : window[q];
        u[h % 4] = q < 4 ? real_mul(weight, samples[h]) : real_fma(weight, samples[h], u[h % 4]);
    }
    real less = real_sub(u[1], u[3]), more = real_add(u[1], u[3]);
    parts[0] = real_fma(root_half, less, u[0]);
    parts[1] = real_fma(real_neg(root_half), more, real_neg(u[2]));
    parts[2] = real_fma(real_neg(root_half), less, u[0]);
    parts[3] = real_fma(root_half, more, real_neg(u[2]));
}

/* The first stages of a long stripe's transform, across its pieces, for point i of one segment. Its rows for
 * even or odd outputs become one for each residue of the output. */
INLINE void join_pieces(real *re, real *im, int pieces, int odd, int i)
{
    point v[4];
    UNROLL for (int n = 0; n < 4; n++)
    {
        int at = (2 * (n * pieces / 4) + odd) * 16 / pieces + i;
        v[n] = make_point(re[at], im[at]);
    }
    FFT_STAGE(v, 4, 1, root(4 * odd + 1, 16))
    if (pieces == 4)
        FFT_STAGE(v, 4, 2, root(4 * odd + 1, 32))
    UNROLL for (int n = 0; n < 4; n++)
    {
        int at = (2 * (n % pieces) + odd) * 16 / pieces + i;
        re[at] = v[OUTPUT(n % pieces, 4)].x, im[at] = v[OUTPUT(n % pieces, 4)].y;
    }
}

/* The first segment of the block's quad `group`. Quads beyond the last one repeat that. */
INLINE uint32_t first_segment(const struct arguments args, uint32_t fold, uint32_t group)
{
    uint32_t segment = FOLD_LIMIT / fold * BLOCK_Y;
    return fold < 4096 ? min(segment + 4 * group, segment_count(args.samples, fold) - 4) : segment;
}
#endif

#define FOLD VARIANT_A
#define GROUPS (FOLD < 4096 ? 4096 / FOLD : 1)
#define PIECES (FOLD > 4096 ? FOLD / 4096 : 1)
#define SEGMENTS (4 / PIECES)             /* for each thread */
#define REACH (3 * (SEGMENTS + HOPS - 1)) /* the stripes that those have */
#define RUNS (FOLD / 4 / POOL_RUN)        /* in a stripe */
#define AHEAD 24                          /* blocks */
#ifdef HAVE_PTX
#define PREFETCHES (FOLD == 4096) /* with other folds it would spill registers */
#endif

/* Where in a row input i of a thread's first transforms lies. Their outputs then come quad by quad. */
#define ARRIVAL(i) (OUTPUT((i) % GROUPS, GROUPS) * (1024 / GROUPS) + (i) / GROUPS * 32)

/* A channel has args.box slots, and segment 0 goes to slot args.first. */
KERNEL(split, THREADS, 2)
(COMMON, GLOBAL const struct channel_tables *RESTRICT tables, GLOBAL const uint2 *RESTRICT pool,
 GLOBAL const struct channel_lists *RESTRICT lists, GLOBAL uint2 *RESTRICT middle)
{
    SHARED real shared[8][4 * THREADS]; /* the real, and then the imaginary parts of the rows */
    uint32_t t = THREAD % THREADS, team = t / 32, place = t % 32, pair = BLOCK_X;
    uint32_t start = first_segment(args, FOLD, t / (THREADS / GROUPS));
#if PREFETCHES
    uint32_t later = 0; /* a run that a later block will want */
    if (t < 8 * 24 && BLOCK_Y + AHEAD < BLOCKS_Y)
        later = lists->places[pair][t / 24][12 * (BLOCK_Y + AHEAD) + REACH - 12 + t % 24 / 2][t % 2];
#endif
    real re[32], im[32], roots[16];
    UNROLL for (int piece = 0; piece < PIECES; piece++)
    {
        real samples[2][2][REACH], window[2][3 * HOPS]; /* [first or last two of four][template] */
        GLOBAL const uint2 *places =
            (GLOBAL const uint2 *)lists->places[pair][8 * piece + team % RUNS][3 * start];
        UNROLL for (int h = 0; h < REACH; h++)
        {
#if SEGMENTS % 2
            uint2 at = places[h];
#else
            uint4 both = ((GLOBAL const uint4 *)places)[h / 2];
            uint2 at = h % 2 ? make_uint2(both.z, both.w) : make_uint2(both.x, both.y);
#endif
            uint2 first = pool[place + at.x], second = pool[place + at.y];
            samples[0][0][h] = first.x, samples[1][0][h] = first.y;
            samples[0][1][h] = second.x, samples[1][1][h] = second.y;
        }
        GLOBAL const uint2 *fours = (GLOBAL const uint2 *)tables->window[PIECES == 1 ? start / 4 % 2 : 0];
        UNROLL for (int q = 0; q < 3 * HOPS; q++)
        {
            uint2 four = fours[FOLD / 16 * q + THREADS * piece + t % (THREADS / GROUPS)];
            window[0][q] = four.x, window[1][q] = four.y;
        }

        UNROLL for (int segment = 0; segment < SEGMENTS; segment++)
        {
            UNROLL for (int two = 0; two < 2; two++)
            {
                real a[4], b[4];
                fold_segment(a, samples[two][0], window[two], segment);
                fold_segment(b, samples[two][1], window[two], segment);
                UNROLL for (int odd = 0; odd < 2; odd++)
                {
                    int f = SEGMENTS * (2 * piece + odd) + segment, i = 4 * f + 2 * two;
                    re[i] = low_halves(a[2 * odd], b[2 * odd]);
                    re[i + 1] = high_halves(a[2 * odd], b[2 * odd]);
                    im[i] = low_halves(a[2 * odd + 1], b[2 * odd + 1]);
                    im[i + 1] = high_halves(a[2 * odd + 1], b[2 * odd + 1]);
                    if (two && PIECES == 1)
                        ((LOCAL uint4 *)shared[f])[t] = pack_four(re + 4 * f);
                }
            }
        }
        if (2 * (piece + 1) == PIECES) { /* to free registers for the other pieces */
            UNROLL for (int f = 0; f < 8; f++)((LOCAL uint4 *)shared[f])[t] =
                pack_four((f % 2 ? im : re) + f / 2 * 4);
        }
    }
#if PIECES > 1
    BARRIER();
    UNROLL for (int f = 0; f < 8; f++)
        unpack_four((f % 2 ? im : re) + f / 2 * 4, ((LOCAL uint4 *)shared[f])[t]);
    UNROLL for (int i = 0; i < 8 * SEGMENTS; i++) join_pieces(re, im, PIECES, i % 2, i / 2);
    UNROLL for (int f = 0; f < 8; f++)((LOCAL uint4 *)shared[f])[t] = pack_four(re + 4 * f);
#endif
    LOAD_ROOTS(roots, tables->split_first, team / SEGMENTS)
#if PREFETCHES
    if (later) {
        UNROLL for (int line = 0; line < 3;
                    line++) asm volatile("prefetch.global.L2 [%0];" ::"l"(pool + later + min(16 * line, 31)));
    }
#endif

    point v[32];
    LOCAL real *own = shared[team];
    BARRIER();
    UNROLL for (int i = 0; i < 32; i++) v[i].x = own[ARRIVAL(i) + place];
    BARRIER();
    UNROLL for (int f = 0; f < 8; f++)((LOCAL uint4 *)shared[f])[t] = pack_four(im + 4 * f);
    BARRIER();
    UNROLL for (int i = 0; i < 32; i++) v[i].y = own[ARRIVAL(i) + place];
    stored_ffts(v, roots, 32 / GROUPS);
    uint32_t output = t / SEGMENTS % (FOLD / 64);
    LOAD_ROOTS(roots, tables->split_second, output)
    WARP_BARRIER();
    UNROLL for (int a = 0; a < 32; a++) own[32 * a + (place ^ 4 * team)] = v[OUTPUT(a, 32)].x;
    BARRIER();
    UNROLL for (int i = 0; i < 8; i++) unpack_four(re + 4 * i, ((LOCAL uint4 *)shared[t % 8])[t ^ i]);
    BARRIER();
    UNROLL for (int a = 0; a < 32; a++) own[32 * a + (place ^ 4 * team)] = v[OUTPUT(a, 32)].y;
    BARRIER();
    UNROLL for (int i = 0; i < 8; i++) unpack_four(im + 4 * i, ((LOCAL uint4 *)shared[t % 8])[t ^ i]);
    UNROLL for (int i = 0; i < 32; i++) v[i] = make_point(re[i], im[i]);
    stored_ffts(v, roots, 32);

#if PIECES > 1
    /* The fold counted its stripes from the block's first. A whole quad makes up for that with a sign. */
    point turn = point_of(root((4 * output + 1) * 3 * start % 8, 8));
    UNROLL for (int i = 0; i < 32; i++) v[i] = point_fma(turn, v[i], make_point(0u, 0u));
#endif
    /* Found anew, so that it holds no register meanwhile. */
    uint32_t slot = args.first + first_segment(args, FOLD, THREAD / (THREADS / GROUPS)) + t % SEGMENTS;
    middle += channel_index(FOLD, args.box, pair, output) + 2 * slot;
    UNROLL for (int b = 0; b < 32; b++)
    {
        point z = v[OUTPUT(b, 32)];
        if (channel_of_output(FOLD, output + FOLD / 64 * b) < channel_count(args, FOLD))
            *middle = make_point(z.x, b < 16 ? z.y : real_neg(z.y));
        middle += channel_index(FOLD, args.box, 0, FOLD / 64);
    }
    stamp(reply);
}

#undef FOLD
#undef GROUPS
#undef PIECES
#undef SEGMENTS
#undef REACH
#undef RUNS
#undef AHEAD
#undef PREFETCHES
#undef ARRIVAL
