/* The filter bank's second pass: a block turns two channels of a pair of templates into their bins' powers. A
 * transform, padded to 2048 points, gives the even bins, and each odd one comes from the ten nearest. */

/* Adding this to a half leaves a rounded integer in its low byte, if that can hold it. */
#define CELL_BIAS 1024

/* A least-squares fit of a shift by half a bin, over the times that hold data. */
INLINE float tap(int i)
{
    return i == 0 ? FIRST_TAP : i == 1 ? -0.17082f : i == 2 ? 0.06807f : i == 3 ? -0.02444f : 0.00601f;
}

INLINE real largest_of_four(const real *powers)
{
    return larger_power(larger_power(powers[0], powers[1]), larger_power(powers[2], powers[3]));
}

INLINE uint32_t shuffled(uint32_t i)
{
    return i ^ i / 8 % 4;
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

KERNEL(zoom, ZOOM_THREADS, 4)
(COMMON, GLOBAL const struct channel_tables *RESTRICT tables, GLOBAL const uint2 *RESTRICT middle,
 GLOBAL uint4 *RESTRICT power, GLOBAL struct channel_lists *RESTRICT lists)
{
    SHARED uint4 both[2][1024]; /* two points each */
    stamp(reply);
    uint32_t t = THREAD % ZOOM_THREADS, residue = t % 2, place = t / 16 * 4 + t / 2 % 4;
    uint32_t pair = (args.end - 1) / 2 - BLOCK_Y;
    uint32_t first = BLOCK_X % 2 ? CHANNEL_LIMIT - 1 - BLOCK_X : BLOCK_X;

    /* In the first step a warp takes both channels, to read whole lines. Time counts from a channel's centre,
     * and wraps round. */
    uint32_t side = t / 8 % 2;
    middle += channel_index(pair, first + side, place / 4) + place % 4;
    point v[32];
    real roots[16];
    UNROLL for (int i = 0; i < 32; i++) v[i] = make_point(0u, 0u);
    UNROLL for (int i = 0; i < SLOTS / 32; i++)
    {
        int time = i - SLOTS / 64;
        uint32_t quad = 8 * i + place / 4;
        real scale = real_of(time < 0 && residue ? -ZOOM_SCALE : ZOOM_SCALE);
        point z = make_point(0u, 0u), sum = v[time & 31];
        if (quad >= EMPTY_QUADS && quad < EMPTY_QUADS + QUADS)
            z = middle[channel_index(0, 0, 8 * i)];
        v[time & 31] = make_point(real_fma(scale, z.x, sum.x), real_fma(scale, z.y, sum.y));
    }
    LOAD_ROOTS(roots, tables->zoom_first, residue)
    stored_fft32(v, roots);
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
    stored_fft32(v, roots);
    BARRIER();
    /* The channel, with 64 points to spare on either side. */
    UNROLL for (int b = 0; b < 26; b++)((LOCAL uint2 *)&shared[32 * b + shuffled(t / 2)])[t % 2] =
        v[OUTPUT((b + 19) % 32, 32)];
    BARRIER();

    uint32_t start = CHANNEL_BINS * channel_of_output(first + side);
    power += zoomed_index(args, pair, start) / 4 + t;
    real brightest[3];
    UNROLL for (int n = 0; n < 3; n++) /* 16 bins each time */
    {
        real z[36], gains[8], p[16], cells[4];
        UNROLL for (int i = 0; i < 9; i++) unpack_four(z + 4 * i, shared[256 * n + shuffled(4 * t + 30 + i)]);
        UNROLL for (int i = 0; i < 2; i++)
            unpack_four(gains + 4 * i, *(GLOBAL const uint4 *)tables->gains[i][64 * n + t]);
        UNROLL for (int i = 0; i < 16; i++)
        {
            real x[2], gain = gains[i / 2];
            UNROLL for (int part = 0; part < 2; part++)
            {
                int at = 8 + i / 2 * 2 + part;
                x[part] = i % 2 ? real_add(z[at], z[at + 2]) : z[at]; /* the first tap is left to the gain */
                UNROLL for (int j = 1; j < 5; j++)
                {
                    if (i % 2)
                        x[part] = real_fma(real_of(tap(j) / tap(0)),
                                           real_add(z[at - 2 * j], z[at + 2 + 2 * j]), x[part]);
                }
            }
            p[i] = real_mul(real_fma(x[0], x[0], real_mul(x[1], x[1])),
                            i % 2 ? high_halves(gain, gain) : low_halves(gain, gain));
        }
        UNROLL for (int i = 0; i < 4; i++)
        {
            store_passing(power + 256 * n + 64 * i, pack_four(p + 4 * i));
            cells[i] = real_add(largest_of_four(p + 4 * i), real_of((float)CELL_BIAS));
        }
        *(GLOBAL uint2 *)&lists->cells[pair][start / 4 + 256 * n + 4 * t] =
            make_uint2(pick_bytes(cells[0], cells[1], 0x6420), pick_bytes(cells[2], cells[3], 0x6420));
        brightest[n] = largest_of_four(cells);
    }
    if ((brightest[0] | brightest[1] | brightest[2]) &
        0x9b009b00u) { /* a high byte is not that of CELL_BIAS */
        NO_UNROLL for (uint32_t n = 0; n < 3; n++) note_bright(args, request, reply, lists,
                                                               n == 0   ? brightest[0]
                                                               : n == 1 ? brightest[1]
                                                                        : brightest[2],
                                                               start + 1024 * n + 16 * t, pair);
    }
}

/* For checks: the first template's power in the order of its bins. */
KERNEL(zoom_unscramble, THREADS, 4)(COMMON, GLOBAL const real *power, GLOBAL float *out)
{
    uint32_t bin = GLOBAL_THREAD;
    if (bin < args.harmonics)
        out[bin] = bin ? real_part(power[zoomed_index(args, 0, bin)], 0) / CHANNEL_GAIN : 0;
}

#undef CELL_BIAS
