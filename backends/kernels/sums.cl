/* The fused path's harmonic sums. Sums of upper bounds, each of which covers four powers, clear nearly every
 * value of r; only the suspects that remain are summed from the powers themselves.
 *
 * Bounds are integers, rounded up, with two templates in a word: one addition serves both and rounds nothing.
 * A bound at BOUND_CAP passes every threshold alone, and sixteen of those still fit in 15 bits. */

#define CELL_TILE 32

INLINE uint32_t bound_of(float power, float quanta)
{
    return (uint32_t)fminf(ceilf(power * quanta), (float)BOUND_CAP);
}

/* The peak of cell `cell` of a group, in one column. */
INLINE uint32_t cell_peak(const struct arguments args, GLOBAL const uint32_t *RESTRICT power,
                          GLOBAL const peak *RESTRICT peaks, uint32_t unit, uint32_t column, uint32_t group,
                          uint32_t cell)
{
    uint32_t blocks = args.group / 8;
    if (cell < blocks)
        return peaks[peak_index(args, unit, group * blocks + cell, PEAK_RISING) + column];
    uint32_t next = (((1u << args.groups_log) + 1 - group) * blocks) - cell;
    uint32_t rest = peaks[peak_index(args, unit, next - 1, PEAK_REST) + column];
    if (cell > blocks)
        return larger_power(rest, peaks[peak_index(args, unit, next, PEAK_FIRST) + column]);
    uint32_t irregular = power[unit * power_size(args) + power_place(args, column, group, args.group / 2)];
    return larger_power(rest, peak_of_power(irregular));
}

/* Puts the peaks in the order of their bins, as cells. A block takes CELL_TILE columns of one group of rows,
 * for the pair of templates BLOCK_Z. args.end is the number of templates in this round. */
KERNEL(order, THREADS, 4)
(COMMON, GLOBAL const uint32_t *RESTRICT power, GLOBAL const peak *RESTRICT peaks,
 GLOBAL uint32_t *RESTRICT cells, GLOBAL struct notes *notes)
{
    SHARED uint32_t tile[CELL_TILE][THREADS / 4 + 1];
    stamp(reply);
    uint32_t width = args.group / 4, column = CELL_TILE * BLOCK_X + THREAD % CELL_TILE;
    bool two = 2 * BLOCK_Z + 1 < args.end;
    uint32_t got[THREADS / 4 / (THREADS / CELL_TILE)][2];
    UNROLL for (int n = 0; n < THREADS / 4 / (THREADS / CELL_TILE); n++)
    {
        uint32_t cell = THREAD / CELL_TILE + n * (THREADS / CELL_TILE);
        got[n][0] = got[n][1] = 0;
        if (cell < width) {
            got[n][0] = got[n][1] =
                cell_peak(args, power, peaks, (2 - SCREEN) * BLOCK_Z, column, BLOCK_Y, cell);
            if (!SCREEN && two)
                got[n][1] = cell_peak(args, power, peaks, 2 * BLOCK_Z + 1, column, BLOCK_Y, cell);
        }
    }
    float quanta = request->quanta;
    UNROLL for (int n = 0; n < THREADS / 4 / (THREADS / CELL_TILE); n++)
        tile[THREAD % CELL_TILE][THREAD / CELL_TILE + n * (THREADS / CELL_TILE)] =
            bound_of(peak_value(got[n][0], 0), quanta) | bound_of(peak_value(got[n][1], 1), quanta) << 16;
    BARRIER();

    uint32_t stride = row_count(args) / 4, cell = THREAD % (THREADS / 4), first = THREAD / (THREADS / 4);
    cells += BLOCK_Z * cell_count(args) + CELL_TILE * BLOCK_X * stride + BLOCK_Y * width + cell;
    if (cell < width) {
        UNROLL for (int n = 0; n < CELL_TILE; n += 4) cells[(first + n) * stride] = tile[first + n][cell];
    }
    if (BLOCK_X + BLOCK_Y + BLOCK_Z + THREAD == 0) {
        request->current[args.lane] = request->cursor[args.lane];
        notes->suspect_count = 0;
    }
#if SCREEN
    /* The screen pads with the series' mean, not the template's own, and must know how far off that is. */
    SHARED float scratch[THREADS + 16];
    if (BLOCK_X == 0 && BLOCK_Y < 2) {
        uint32_t which = 2 * BLOCK_Z + BLOCK_Y, index = request->cursor[args.lane] + which,
                 tiles = tile_count(args);
        float sum = array_sum(notes->partials + which * tiles, tiles, scratch);
        if (THREAD == 0 && !(fabsf(sum) <= request->drift * (float)request->orbits[index].length))
            atomic_or(&reply->doubtful[index / 32], 1u << index % 32);
    }
#endif
}

#if !SCREEN
/* Terms that are multiples of four are aligned, and go straight to registers. */
#define LOAD_TERM(n)                                                                                         \
    uint32_t term##n[(n) + 1];                                                                               \
    UNROLL for (int i = 0; i < (n); i += 4)                                                                  \
    {                                                                                                        \
        uint4 four = *(GLOBAL const uint4 *)(cells + (n) * thread + i);                                      \
        term##n[i] = four.x, term##n[i + 1] = four.y, term##n[i + 2] = four.z, term##n[i + 3] = four.w;      \
    }                                                                                                        \
    term##n[n] = (n) <= 8 ? cells[(n) * thread + (n)] : 0;

/* The others pass through shared memory. Each takes n cells a thread and four to spare. */
#define TERM_START(n)                                                                                        \
    (((n) * ((n) - 1) / 2 - 2 * (((n) - 1) / 4) * (((n) - 1) / 4 + 1)) * BOUND_THREADS + 4 * ((n) - 1))
#define STAGED(n) (shared + TERM_START(n) + (n) * THREAD)

/* A suspect is the number of its span of r, and in its low bits the template's place in the round. */
KERNEL(suspect, BOUND_THREADS, 6)
(COMMON, GLOBAL const uint32_t *RESTRICT cells, GLOBAL uint32_t *RESTRICT suspects,
 GLOBAL struct notes *notes)
{
    SHARED uint32_t shared[TERM_START(16)];
    stamp(reply);
    if (BLOCK_X + BLOCK_Z + THREAD == 0)
        request->cursor[args.lane] += args.advance;
    uint32_t thread = BOUND_THREADS * BLOCK_X + THREAD;
    cells += BLOCK_Z * cell_count(args);
    UNROLL for (int n = 1; n < 16; n++)
    {
        UNROLL for (int round = 0; round < 4; round++)
        {
            uint32_t i = 4 * (BOUND_THREADS * round + THREAD), count = n * BOUND_THREADS + (n <= 8);
            if (n % 4 && 4 * BOUND_THREADS * round < count && (4 * (round + 1) <= n || i < count))
                *(LOCAL uint4 *)(shared + TERM_START(n) + i) =
                    *(GLOBAL const uint4 *)(cells + n * BOUND_THREADS * BLOCK_X + i);
        }
    }
    LOAD_TERM(16)
    LOAD_TERM(8)
    LOAD_TERM(12)
    LOAD_TERM(4)
    BARRIER();

    uint32_t steps[BOUND_SPAN], flags = 0;
    UNROLL for (int r = 0; r < BOUND_SPAN; r++) steps[r] = 0;
    /* clang-format off */
    ADD_TERM(16, term16)
    CHECK_LEVEL(0)
    ADD_TERM(8, term8)
    CHECK_LEVEL(1)
    ADD_TERM(12, term12) ADD_TERM(4, term4)
    CHECK_LEVEL(2)
    ADD_TERM(14, STAGED(14)) ADD_TERM(10, STAGED(10)) ADD_TERM(6, STAGED(6)) ADD_TERM(2, STAGED(2))
    CHECK_LEVEL(3)
    ADD_TERM(15, STAGED(15)) ADD_TERM(13, STAGED(13)) ADD_TERM(11, STAGED(11)) ADD_TERM(9, STAGED(9))
    ADD_TERM(7, STAGED(7)) ADD_TERM(5, STAGED(5)) ADD_TERM(3, STAGED(3)) ADD_TERM(1, STAGED(1))
    CHECK_LEVEL(4)
        /* clang-format on */

        if (2 * BLOCK_Z + 1 >= args.end) flags &= 0xffffu;
    if (flags == 0 || BOUND_SPAN * thread >= args.harmonics)
        return;
    for (uint32_t place = atomic_add(&notes->suspect_count, (uint32_t)popcount(flags)); flags;
         flags &= flags - 1) {
        uint32_t bit = popcount(~flags & (flags - 1)), span = BOUND_SPAN / SUSPECT_SPAN * thread + bit % 16;
        suspects[place++] = 2 * UNIT_LIMIT * span + 2 * BLOCK_Z + bit / 16;
    }
}
#endif

/* A kernel of its own, since suspects crowd into a few stretches of the spectrum. */
KERNEL(examine, THREADS, 2)
(COMMON, GLOBAL const real *RESTRICT power, GLOBAL const uint32_t *RESTRICT suspects, GLOBAL uint32_t *best,
 GLOBAL const struct notes *notes)
{
    for (uint32_t i = GLOBAL_THREAD; i < SUSPECT_SPAN * notes->suspect_count && !overflowed(reply);
         i += BLOCKS_X * THREADS) {
        stamp(reply);
        uint32_t suspect = suspects[i / SUSPECT_SPAN], which = suspect % (2 * UNIT_LIMIT);
        uint32_t r = suspect / (2 * UNIT_LIMIT) * SUSPECT_SPAN + i % SUSPECT_SPAN;
        if (r < args.first_bin || r >= args.harmonics)
            continue;
        GLOBAL const real *own = power + which / TEMPLATES_IN_REAL * power_size(args);
        float q[17];
        UNROLL for (int n = 1; n <= 16; n++) q[n] =
            real_part(own[power_index(args, term_bin(r, n))], which % 2);
        record_hits(args, request, reply, best, q, r, request->current[args.lane] + which);
    }
}

/* For checks: the first template's power in the order of its bins. */
KERNEL(unscramble, THREADS, 4)(COMMON, GLOBAL const real *power, GLOBAL float *out)
{
    uint32_t bin = GLOBAL_THREAD;
    if (bin < args.harmonics)
        out[bin] = bin ? real_part(power[power_index(args, bin)], 0) / (SCREEN ? SCREEN_GAIN : 1) : 0;
}
