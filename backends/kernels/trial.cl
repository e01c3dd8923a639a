/* What lets the host try a shape's kernels without moving a series or a spectrum. */

KERNEL(trial_fill, THREADS, 4)(COMMON, GLOBAL float *out)
{
    if (GLOBAL_THREAD < args.end)
        out[GLOBAL_THREAD] = args.scale;
}

KERNEL(trial_scatter, THREADS, 4)(COMMON, GLOBAL float *out, GLOBAL const struct trial_buffer *trial)
{
    if (GLOBAL_THREAD < args.end)
        out[trial->places[args.first + GLOBAL_THREAD]] = trial->values[args.first + GLOBAL_THREAD];
}

KERNEL(trial_gather, THREADS, 4)(COMMON, GLOBAL const float *in, GLOBAL struct trial_buffer *trial)
{
    if (GLOBAL_THREAD < args.end)
        trial->values[args.first + GLOBAL_THREAD] = in[trial->places[args.first + GLOBAL_THREAD]];
}

/* Every harmonic sum of a power in the order of its bins, with none of the search's shortcuts. Times
 * args.scale, they are held against the request's thresholds. */
KERNEL(trial_sums, THREADS, 4)(COMMON, GLOBAL const float *power, GLOBAL struct trial_buffer *trial)
{
    uint32_t r = GLOBAL_THREAD;
    if (r < args.first_bin || r >= args.harmonics)
        return;
    float sum = 0;
    UNROLL for (uint32_t level = 0; level < LEVELS; level++)
    {
        UNROLL for (uint32_t n = 16u >> level; n <= 16; n += 32u >> level) sum +=
            args.scale * power[term_bin(r, n)];
        uint32_t bin = (r + (1u << level) / 2) >> level;
        if (sum > request->thresholds[level] && bin >= args.first_bin) {
            uint32_t place = atomic_add(&trial->counts[level], 1u);
            if (place < HIT_LIMIT) {
                trial->hits[level][place].bin = bin;
                trial->hits[level][place].sum = sum;
            }
        }
    }
}
