/* The exact running median of the power, and from it the gain of bins [args.first, args.end).
 *
 * A block takes THREADS neighbouring windows, which differ in fewer than THREADS values. So among all the
 * values that they span, every window's median lies between two ranks that are less than THREADS apart. The
 * block finds the values at those ranks, sorts the few in between, and each thread counts its way through
 * them. The window may be of any width. Powers are not negative, so their bits order as integers. */

/* Every use must give the same bits, which mad would not promise. */
INLINE uint32_t power_bits(GLOBAL const float2 *RESTRICT spectrum, uint32_t bin)
{
    float2 value = spectrum[bin];
    return bin ? as_uint(fmaf(value.x, value.x, value.y * value.y)) : 0;
}

/* Finds values[side] of rank ranks[side] among `count` powers, a byte at a time from the top. */
INLINE void select_ranks(GLOBAL struct reply *reply, GLOBAL const float2 *RESTRICT spectrum, uint32_t start,
                         uint32_t count, LOCAL uint32_t *values, LOCAL uint32_t *ranks, LOCAL uint32_t *tally)
{
    LOCAL uint32_t *coarse = tally + 2 * THREADS;
    NO_UNROLL for (int shift = 24; shift >= 0; shift -= 8)
    {
        tally[THREAD] = tally[THREADS + THREAD] = 0;
        BARRIER();
        uint32_t known[2] = {values[0], values[1]}, wanted[2] = {ranks[0], ranks[1]};
        for (uint32_t i = THREAD; i < count; i += THREADS) {
            stamp(reply);
            uint32_t bits = power_bits(spectrum, start + i);
            UNROLL for (int side = 0; side < 2; side++)
            {
                if ((bits ^ known[side]) >> shift < THREADS)
                    atomic_add(&tally[side * THREADS + (bits >> shift) % THREADS], 1u);
            }
        }
        BARRIER();
        if (THREAD < 32) {
            uint32_t sum = 0;
            for (uint32_t i = 0; i < 16; i++)
                sum += tally[16 * THREAD + (i + THREAD / 2) % 16];
            coarse[THREAD] = sum;
        }
        BARRIER();
        UNROLL for (int side = 0; side < 2; side++)
        {
            uint32_t own = tally[side * THREADS + THREAD], below = 0;
            if (own == 0)
                continue;
            for (uint32_t i = 0; i < THREAD / 16; i++)
                below += coarse[16 * side + i];
            for (uint32_t i = THREAD / 16 * 16; i < THREAD; i++)
                below += tally[side * THREADS + i];
            if (wanted[side] - below < own) {
                values[side] = known[side] | THREAD << shift;
                ranks[side] = wanted[side] - below;
            }
        }
        BARRIER();
    }
}

KERNEL(median, THREADS, 4)(COMMON, GLOBAL const float2 *RESTRICT spectrum, GLOBAL float *RESTRICT gains)
{
    SHARED uint32_t tally[2 * THREADS + 32], limits[2], ranks[2], low_count, between_count;
    SHARED uint32_t between[THREADS], places[THREADS], sorted[THREADS], sorted_places[THREADS],
        changes[THREADS];
    uint32_t first = args.first + THREADS * BLOCK_X, windows = min(args.end - first, (uint32_t)THREADS);
    uint32_t start = first - (args.box + 1) / 2, count = args.box + windows - 1;
    uint32_t lower_rank = (args.box - 1) / 2, upper_rank = args.box / 2;
    if (THREAD == 0) {
        limits[0] = limits[1] = low_count = between_count = 0;
        ranks[0] = lower_rank;
        ranks[1] = upper_rank + windows - 1;
    }
    select_ranks(reply, spectrum, start, count, limits, ranks, tally);

    /* low_count: the first window's values up to the lower limit. changes: how sliding on changes that. */
    uint32_t low = limits[0], high = limits[1], own_low = 0;
    for (uint32_t i = THREAD; i < count; i += THREADS) {
        uint32_t bits = power_bits(spectrum, start + i);
        own_low += bits <= low && i < args.box;
        if (bits > low && bits < high) {
            uint32_t place = atomic_add(&between_count, 1u);
            between[place] = bits;
            places[place] = i;
        }
    }
    atomic_add(&low_count, own_low);
    changes[THREAD] = THREAD + 1 < windows ? (power_bits(spectrum, start + args.box + THREAD) <= low) -
                                                 (power_bits(spectrum, start + THREAD) <= low)
                                           : 0;
    BARRIER();

    stamp(reply);
    uint32_t total = between_count;
    if (THREAD < total) {
        uint32_t own = between[THREAD], rank = 0;
        for (uint32_t i = 0; i < THREAD; i++)
            rank += between[i] <= own;
        for (uint32_t i = THREAD; i < total; i++)
            rank += between[i] < own;
        sorted[rank] = own;
        sorted_places[rank] = places[THREAD];
    }
    BARRIER();

    stamp(reply);
    if (THREAD >= windows)
        return;
    uint32_t passed = low_count, lower = low, upper = low;
    for (uint32_t i = 0; i < THREAD; i++)
        passed += changes[i];
    for (uint32_t i = 0; passed <= upper_rank; i++) {
        upper = i < total ? sorted[i] : high;
        if (passed <= lower_rank)
            lower = upper;
        passed += i < total ? sorted_places[i] - THREAD < args.box : args.box;
    }
    float middle = 0.5f * (as_float(lower) + as_float(upper));
    gains[first + THREAD] = middle > 0 ? sqrtf(0.69314718056f / middle) : 0;
}
