/* The filter bank's harmonic sums: as in sums.cl, but over cells of one byte. */

/* In shared memory, term n takes n cells a thread and eight to spare. */
#define BYTES_START(n) ((n) * ((n) - 1) / 2 * BOUND_THREADS + 8 * ((n) - 1))

#define ADD_BYTES(n)                                                                                         \
    {                                                                                                        \
        LOCAL const uint16_t *from = staged + BYTES_START(n) + (n) * THREAD;                                 \
        uint32_t wide[(n) + 1];                                                                              \
        UNROLL for (int i = 0; i < (n) + ((n) <= 8); i++) wide[i] =                                          \
            (n) % 2 ? pick_bytes(from[i], 0, 0x4140)                                                         \
                    : pick_bytes(((LOCAL const uint32_t *)from)[i / 2], 0, i % 2 ? 0x4342 : 0x4140);         \
        ADD_TERM(n, wide)                                                                                    \
    }

KERNEL(byte_suspect, BOUND_THREADS, 12)(COMMON, GLOBAL struct channel_lists *lists)
{
    SHARED uint16_t staged[BYTES_START(17)];
    stamp(reply);
    if (BLOCK_X + BLOCK_Z + THREAD == 0)
        request->cursor[args.lane] += args.advance;
    GLOBAL const uint16_t *cells = lists->cells + first_cell(args, BLOCK_Z);
    UNROLL for (int n = 1; n <= 16; n++)
    {
        UNROLL for (int round = 0; round < 2; round++)
        {
            uint32_t i = 8 * (BOUND_THREADS * round + THREAD), count = n * BOUND_THREADS + (n <= 8);
            if (8 * BOUND_THREADS * round < count && (8 * (round + 1) <= n || i < count))
                *(LOCAL uint4 *)(staged + BYTES_START(n) + i) =
                    *(GLOBAL const uint4 *)(cells + n * BOUND_THREADS * BLOCK_X + i);
        }
    }
    BARRIER();

    uint32_t thread = BOUND_THREADS * BLOCK_X + THREAD, steps[BOUND_SPAN], flags = 0;
    UNROLL for (int r = 0; r < BOUND_SPAN; r++) steps[r] = 0;
    /* clang-format off */
    ADD_BYTES(16)
    CHECK_LEVEL(0)
    ADD_BYTES(8)
    CHECK_LEVEL(1)
    ADD_BYTES(12) ADD_BYTES(4)
    CHECK_LEVEL(2)
    ADD_BYTES(14) ADD_BYTES(10) ADD_BYTES(6) ADD_BYTES(2)
    CHECK_LEVEL(3)
    ADD_BYTES(15) ADD_BYTES(13) ADD_BYTES(11) ADD_BYTES(9) ADD_BYTES(7) ADD_BYTES(5) ADD_BYTES(3) ADD_BYTES(1)
    CHECK_LEVEL(4)
    flags &= 2 * BLOCK_Z + 1 < args.end ? ~0u : 0xffffu;
    /* clang-format on */

    if (flags == 0 || BOUND_SPAN * thread >= args.harmonics)
        return;
    for (uint32_t place = atomic_add(&lists->suspect_count, (uint32_t)popcount(flags)); flags;
         flags &= flags - 1) {
        uint32_t bit = popcount(~flags & (flags - 1));
        list_suspect(args, request, reply, lists, place++, BOUND_SPAN / SUSPECT_SPAN * thread + bit % 16,
                     2 * BLOCK_Z + bit / 16);
    }
}

/* Bin 0 shows how far the template's mean is from the series', with which the screen pads. */
INLINE void check_template(COMMON, GLOBAL const real *power, float glare, uint32_t which)
{
    float length = (float)request->orbits[request->current[args.lane] + which].length;
    float lowest = real_part(power[zoomed_index(args, which / 2, 0)], which % 2);
    if (!(sqrtf(lowest) <= request->drift * length && glare <= GLARE_DOUBTFUL))
        mark(args, request, reply, reply->doubtful, which);
    if (glare > GLARE_LEAKY)
        mark(args, request, reply, reply->leaky, which);
}

KERNEL(byte_examine, THREADS, 2)
(COMMON, GLOBAL const real *RESTRICT power, GLOBAL const struct channel_lists *RESTRICT lists,
 GLOBAL uint32_t *best)
{
    if (GLOBAL_THREAD < args.end)
        check_template(args, request, reply, power, as_float(best[GLARE_PLACE]), GLOBAL_THREAD);
    uint32_t count = SUSPECT_SPAN * min(lists->suspect_count, (uint32_t)CHANNEL_SUSPECTS);
    for (uint32_t i = GLOBAL_THREAD; i < count && !overflowed(reply); i += BLOCKS_X * THREADS) {
        stamp(reply);
        uint32_t suspect = lists->suspects[i / SUSPECT_SPAN], which = suspect % (2 * PAIR_LIMIT);
        uint32_t r = suspect / (2 * PAIR_LIMIT) * SUSPECT_SPAN + i % SUSPECT_SPAN;
        if (r < args.first_bin || r >= args.harmonics)
            continue;
        float q[17];
        UNROLL for (int n = 1; n <= 16; n++) q[n] =
            real_part(power[zoomed_index(args, which / 2, term_bin(r, n))], which % 2);
        record_hits(args, request, reply, best, q, r, request->current[args.lane] + which);
    }
}

/* For checks: the first template's power in the order of its bins. */
KERNEL(zoom_unscramble, THREADS, 4)(COMMON, GLOBAL const real *power, GLOBAL float *out)
{
    uint32_t bin = GLOBAL_THREAD;
    if (bin < args.harmonics)
        out[bin] = bin ? real_part(power[zoomed_index(args, 0, bin)], 0) / CHANNEL_GAIN : 0;
}

/* Notes the largest whitened power from bin args.first on, if that matters to the screen. */
KERNEL(glare, THREADS, 4)
(COMMON, GLOBAL const float2 *RESTRICT spectrum, GLOBAL const float *RESTRICT gains, GLOBAL uint32_t *best)
{
    stamp(reply);
    if (GLOBAL_THREAD >= args.end)
        return;
    uint32_t bin = args.first + GLOBAL_THREAD;
    float re = gains[bin] * spectrum[bin].x, im = gains[bin] * spectrum[bin].y, power = re * re + im * im;
    if (power > GLARE_LEAKY)
        atomic_max(&best[GLARE_PLACE], as_uint(power));
}

#undef BYTES_START
#undef ADD_BYTES
