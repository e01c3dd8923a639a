/* Harmonic sums in the official order, and the list of those that pass. */

/* The bin of term n, (n * r + 8) / 16, without overflow. */
INLINE uint32_t term_bin(uint32_t r, uint32_t n)
{
    return r / 16 * n + (r % 16 * n + 8) / 16;
}

/* Whether this job has met a larger exact sum in that level and bin. Leaving such sums out keeps a bright
 * pulsar from flooding the list. Bins share the places of `best`, each of which has its largest sum, rounded
 * down, with the rest of that sum's bin in the lowest bits. Screened sums are too rough to beat others. */
INLINE bool is_beaten(GLOBAL const struct request *request, GLOBAL uint32_t *best, uint32_t level,
                      uint32_t bin, float sum)
{
    uint32_t tags = (1u << 14) - 1, tag = bin / BEST_PLACES;
    best += level * BEST_PLACES + bin % BEST_PLACES;
    uint32_t old = SCREEN ? *best : atomic_max(best, (as_uint(sum) & ~tags) | tag);
    return (old & tags) == tag && as_float(old & ~tags) * request->least_gains[level] > sum;
}

/* q[n] is the power at term n's bin, for n from 1 to 16. */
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
        uint32_t bin = (r + (1u << level) / 2) >> level;
        if (!(sums[level] > request->thresholds[level]) || bin < args.first_bin || bin >= args.fundamentals)
            continue;
        if (is_beaten(request, best, level, bin, sums[level]))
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
