/* The filter bank's second pass: a block turns two channels of a pair of templates into their bins' powers. A
 * transform, padded to 2048 points, gives a channel's spectrum, and bins between its points are interpolated.
 */

#ifndef PULSARD_KERNELS_ZOOM
#define PULSARD_KERNELS_ZOOM

/* Adding this to a half leaves a rounded integer in its low byte, if that can hold it. */
#define CELL_BIAS 1024

/* Folds the slots 32 i + place, for 16 values of i from `first` on, into the transform for even or odd
 * outputs. Time counts from the channel's centre, and wraps round. */
INLINE void add_slots(point *v, GLOBAL const uint2 *channel, int slots, uint32_t segments, uint32_t first,
                      uint32_t place, bool odd)
{
    int low = first_slot(slots, segments), high = low + segments;
    point z[16];
    UNROLL for (int n = 0; n < 16; n++)
    {
        int start = 32 * (first + n), slot = start + (int)place;
        z[n] = make_point(0u, 0u);
        if (start < slots && (start < slots / 2 ? slot >= low : slot < high))
            z[n] = (channel + 2 * place)[2 * start];
    }
    UNROLL for (int n = 0; n < 16; n++)
    {
        int time = first + n - slots / 64;
        real scale = real_of((time & 32) && odd ? -ZOOM_SCALE : ZOOM_SCALE);
        point sum = v[time & 31];
        if (first + n < slots / 32)
            v[time & 31] = make_point(real_fma(scale, z[n].x, sum.x), real_fma(scale, z[n].y, sum.y));
    }
}

/* One part of the bin that lies `eighths` after the point z[0]; the points are two apart. Halfway, the first
 * tap is left to the gain. Otherwise the small terms come first, which rounds less. */
INLINE real interpolate(const real *z, int slots, int eighths)
{
    if (eighths == 0)
        return z[0];
    real sum = eighths == 4 ? real_add(z[0], z[2]) : 0;
    UNROLL for (int n = 1; n < 8; n++)
    {
        if (eighths == 4 && n < TAP_REACH(slots))
            sum = real_fma(real_of(tap(slots, 4, -n) / tap(slots, 4, 0)), real_add(z[-2 * n], z[2 + 2 * n]),
                           sum);
    }
    UNROLL for (int n = 0; n < 10; n++)
    {
        int j = n % 2 ? n / 2 - 4 : 5 - n / 2;
        if (eighths != 4)
            sum = real_fma(real_of(tap(slots, eighths, j)), z[2 * j], sum);
    }
    return sum;
}

INLINE real largest_of_four(const real *powers)
{
    return larger_power(larger_power(powers[0], powers[1]), larger_power(powers[2], powers[3]));
}

/* Against bank conflicts, where neighbouring threads read `stride` apart. */
INLINE uint32_t shuffled(uint32_t i, uint32_t stride)
{
    return i ^ i / 8 % (stride % 2 ? 1 : stride % 4 ? 2 : 4);
}

/* Where a cell is too large for its byte, every sum that takes one of the 16 bins from `bin` on is a suspect.
 */
INLINE void note_bright(COMMON, GLOBAL struct channel_lists *lists, real brightest, uint32_t bin,
                        uint32_t pair)
{
    NO_UNROLL for (uint32_t which = 2 * pair; which < min(2 * pair + 2, args.end); which++)
    {
        float power = real_part(brightest, which % 2) - CELL_BIAS;
        if (power < 256)
            continue;
        bool vouched = power <= request->bright;
        mark(args, request, reply, vouched ? reply->leaky : reply->doubtful, which);
        NO_UNROLL for (uint32_t n = 1; vouched && n <= 16; n++)
        {
            uint32_t last = min((2 * bin + 31) / n, args.harmonics / SUSPECT_SPAN);
            NO_UNROLL for (uint32_t span = (max(2 * bin, 1u) - 1) / n; span <= last; span++)
                list_suspect(args, request, reply, lists, atomic_add(&lists->suspect_count, 1u), span, which);
        }
    }
}

#endif

#define BINS VARIANT_A                     /* of a channel */
#define SLOTS ((VARIANT_B + 63) / 64 * 64) /* VARIANT_B is that, or else the count of segments */
#define SWEEPS ((BINS + 1023) / 1024)
#define STRIDE (8 * 1536 / BINS)      /* 16 bins span twice this many points */
#define BEFORE (TAP_REACH(SLOTS) / 2) /* and their taps reach back by twice this many */
#define LOADS (BEFORE + (15 * STRIDE / 8 + TAP_REACH(SLOTS)) / 2 + 1)
#define ADD_SLOTS(n) add_slots(v, middle, SLOTS, segments, 16 * (n), place, residue);

/* args.box is the fold. */
KERNEL(zoom, ZOOM_THREADS, 4)
(COMMON, GLOBAL const struct channel_tables *RESTRICT tables, GLOBAL const uint2 *RESTRICT middle,
 GLOBAL uint4 *RESTRICT power, GLOBAL struct channel_lists *RESTRICT lists)
{
    SHARED uint4 both[2][1024]; /* two points each */
    stamp(reply);
    uint32_t t = THREAD % ZOOM_THREADS, residue = t % 2, place = t / 16 * 4 + t / 2 % 4;
    uint32_t pair = (args.end - 1) / 2 - BLOCK_Y, fold = args.box;
    uint32_t first = BLOCK_X % 2 ? fold / 2 - 1 - BLOCK_X : BLOCK_X;

    /* In the first step a warp takes both channels, to read whole lines. */
    uint32_t side = t / 8 % 2;
    middle += channel_index(fold, SLOTS, pair, first + side);
    uint32_t segments = VARIANT_B < SLOTS ? VARIANT_B : segment_count(args.samples, fold);
    point v[32];
    real roots[16];
    UNROLL for (int i = 0; i < 32; i++) v[i] = make_point(0u, 0u);
    FOUR_TIMES(ADD_SLOTS, 0)
    ADD_SLOTS(4)
    LOAD_ROOTS(roots, tables->zoom_first, residue)
    stored_ffts(v, roots, 32);
    uint32_t line = 64 * (place / 2) + residue, flips = place / 2 % 2 + 2 * side; /* against bank conflicts */
    UNROLL for (int a = 0; a < 32; a++)(
        (LOCAL uint2 *)&both[side][line + 8 * (a / 4) + 2 * (a % 4 ^ flips)])[place % 2] = v[OUTPUT(a, 32)];

    side = t / 64, t %= 64;
    LOCAL uint4 *shared = both[side];
    LOAD_ROOTS(roots, tables->zoom_second, t)
    BARRIER();
    UNROLL for (int i = 0; i < 16; i++)
    {
        uint4 two = shared[64 * i + (t ^ 2 * (i % 2 + 2 * side))];
        v[2 * i] = make_point(two.x, two.y), v[2 * i + 1] = make_point(two.z, two.w);
    }
    stored_ffts(v, roots, 32);
    BARRIER();
    /* The channel, with 64 points to spare on either side. */
    UNROLL for (int b = 0; b < 26; b++)((LOCAL uint2 *)&shared[32 * b + shuffled(t / 2, STRIDE)])[t % 2] =
        v[OUTPUT((b + 19) % 32, 32)];
    BARRIER();

    uint32_t start = BINS * channel_of_output(fold, first + side) + 16 * t;
    GLOBAL uint2 *cells_out = (GLOBAL uint2 *)lists->cells + (first_cell(args, pair) + start / 4) / 4;
    power += zoomed_index(args, pair, start) / 4;
    real brightest[SWEEPS], any = 0;
    UNROLL for (int n = 0; n < SWEEPS; n++) /* 16 bins each time */
    {
        brightest[n] = real_of((float)CELL_BIAS);
        if (1024 * (n + 1) > BINS && 1024 * n + 16 * t >= BINS)
            continue;
        real z[4 * LOADS], gains[8], p[16], cells[4];
        UNROLL for (int i = 0; i < LOADS; i++)
            unpack_four(z + 4 * i, shared[64 * STRIDE * n + shuffled(STRIDE * t + 32 - BEFORE + i, STRIDE)]);
        UNROLL for (int i = 0; i < 2; i++)
            unpack_four(gains + 4 * i, *(GLOBAL const uint4 *)tables->gains[i][64 * n + t]);
        UNROLL for (int i = 0; i < 16; i++)
        {
            int eighths = bin_eighths(BINS, i);
            const real *near = z + 4 * BEFORE + eighths / 8 * 2;
            real x = interpolate(near, SLOTS, eighths % 8), y = interpolate(near + 1, SLOTS, eighths % 8);
            real gain = gains[i / 2];
            p[i] = real_mul(real_fma(x, x, real_mul(y, y)),
                            i % 2 ? high_halves(gain, gain) : low_halves(gain, gain));
        }
        UNROLL for (int i = 0; i < 4; i++)
        {
            store_passing(power + 256 * n + 64 * i, pack_four(p + 4 * i));
            cells[i] = real_add(largest_of_four(p + 4 * i), real_of((float)CELL_BIAS));
        }
        cells_out[64 * n] =
            make_uint2(pick_bytes(cells[0], cells[1], 0x6420), pick_bytes(cells[2], cells[3], 0x6420));
        any |= brightest[n] = largest_of_four(cells);
    }
    if (any & 0x9b009b00u) { /* a high byte is not that of CELL_BIAS */
        NO_UNROLL for (int n = 0; n < SWEEPS; n++)
        {
            real mine = brightest[0];
            UNROLL for (int i = 1; i < SWEEPS; i++) mine = n == i ? brightest[i] : mine;
            note_bright(args, request, reply, lists, mine, start + 1024 * n, pair);
        }
    }
}

#undef BINS
#undef SLOTS
#undef SWEEPS
#undef STRIDE
#undef BEFORE
#undef LOADS
#undef ADD_SLOTS
