/* Harmonic sums in the official order, and the list of those that pass. */

/* The bin of term n, (n * r + 8) / 16, without overflow. */
INLINE uint32_t term_bin(uint32_t r, uint32_t n)
{
    return r / 16 * n + (r % 16 * n + 8) / 16;
}

/* q[n] is the power at term n's bin, for n from 1 to 16. `best` has the largest sum so far for each level and
 * bin; a smaller one is of no use, and leaving it out keeps a bright pulsar from flooding the list. The
 * screen's sums are too rough for that. */
INLINE void record_hits(COMMON, GLOBAL uint32_t *best, const float *q, uint32_t r, uint32_t index)
{
    float sums[LEVELS];
    sums[0] = q[16];
    sums[1] = sums[0] + q[8];
    sums[2] = sums[1] + (q[12] + q[4]);
    sums[3] = sums[2] + (q[14] + q[10] + q[6] + q[2]);
    sums[4] = sums[3] + (q[15] + q[13] + q[11] + q[9] + q[7] + q[5] + q[3] + q[1]);
    UNROLL for (int level = 0; level < LEVELS; level++)
    {
        uint32_t bin = (r + (1u << level) / 2) >> level, bits = as_uint(sums[level]);
        if (!(sums[level] > request->thresholds[level]) || bin < args.first_bin || bin >= args.fundamentals)
            continue;
        if (!SCREEN && atomic_max(&best[LEVELS * bin + level], bits) > bits)
            continue;
        uint32_t place = atomic_add(&reply->counts[level], 1u);
        if (place < HIT_LIMIT) {
            reply->hits[level][place].bin = bin;
            reply->hits[level][place].index = index;
            reply->hits[level][place].sum = sums[level];
        } else {
            reply->overflowed = 1;
        }
    }
}

/* Once the list has overflowed, the batch will be run again, and further sums are wasted. */
INLINE bool overflowed(GLOBAL struct reply *reply)
{
    return *(volatile GLOBAL uint32_t *)&reply->overflowed;
}
