/* The plain pipeline around a library's complex transform of M / 2 points, one template at a time. It shares
 * neither the fused path's shortcuts nor its layout, which makes it a cross-check. */

/* series[N] holds the series' mean, which is taken off every sample. */
KERNEL(plain_resample, THREADS, 4)
(COMMON, GLOBAL const float *RESTRICT series, GLOBAL float *RESTRICT out, GLOBAL struct notes *notes)
{
    SHARED float scratch[THREADS + 16];
    struct orbit orbit = request->orbits[request->cursor[0]];
    float mean = series[args.samples], sum = 0;
    _Pragma("unroll 4") for (uint32_t i = GLOBAL_THREAD; i < orbit.length; i += BLOCKS_X * THREADS)
    {
        uint32_t source =
            orbit_source(&orbit, i, args.resampler, args.samples, args.step, args.rate, request->table);
        sum += out[i] = (series[source] - mean) * args.scale;
    }
    sum = block_sum(sum, scratch);
    if (THREAD == 0)
        notes->partials[BLOCK_X] = sum;
}

/* Padding with the mean differs only in bin 0 from taking the mean off and padding with zeros. */
KERNEL(plain_pad, THREADS, 4)(COMMON, GLOBAL float2 *samples, GLOBAL const struct notes *notes)
{
    SHARED float scratch[THREADS + 16];
    uint32_t length = request->orbits[request->cursor[0]].length;
    float mean = array_sum(notes->partials, BLOCKS_X, scratch) / (float)max(length, 1u);
    for (uint32_t i = GLOBAL_THREAD; i < args.padded / 2; i += BLOCKS_X * THREADS) {
        float2 two = 2 * i < length ? samples[i] : make_float2(mean, mean);
        samples[i] = make_float2(two.x - mean, 2 * i + 1 < length ? two.y - mean : 0);
    }
}

/* Twice the real spectrum's bins k and M / 2 - k, from the transform of the packed points. */
INLINE void unpack(const struct arguments args, GLOBAL const uint2 *RESTRICT packed, uint32_t k,
                   point *rising, point *falling)
{
    point a = point_of_bits(packed[k]), b = point_of_bits(packed[k ? args.padded / 2 - k : 0]);
    float2 join = root(k, args.padded);
    *rising = make_point(a.x + b.x, a.y - b.y);
    *falling = make_point(a.x - b.x, a.y + b.y);
    butterfly(rising, falling, point_of(make_float2(join.y, -join.x)));
    (*falling).y = -(*falling).y;
}

KERNEL(plain_spectrum, THREADS, 4)
(COMMON, GLOBAL const uint2 *RESTRICT packed, GLOBAL uint2 *RESTRICT spectrum)
{
    if (GLOBAL_THREAD > args.padded / 4)
        return;
    point rising, falling;
    unpack(args, packed, GLOBAL_THREAD, &rising, &falling);
    spectrum[args.padded / 2 - GLOBAL_THREAD] = point_bits(falling);
    spectrum[GLOBAL_THREAD] = point_bits(rising);
}

KERNEL(plain_power, THREADS, 4)(COMMON, GLOBAL const uint2 *RESTRICT packed, GLOBAL float *RESTRICT power)
{
    uint32_t k = GLOBAL_THREAD;
    if (k == 0)
        request->current[0] = request->cursor[0]++;
    if (k > args.padded / 4 || k >= args.harmonics)
        return;
    point rising, falling;
    unpack(args, packed, k, &rising, &falling);
    if (args.padded / 2 - k < args.harmonics)
        power[args.padded / 2 - k] = mad(falling.x, falling.x, falling.y * falling.y);
    power[k] = k ? mad(rising.x, rising.x, rising.y * rising.y) : 0;
}

KERNEL(plain_sums, THREADS, 4)(COMMON, GLOBAL const float *RESTRICT power, GLOBAL uint32_t *best)
{
    /* The stride is a multiple of 16, so each term moves on by a fixed number of bins. */
    uint32_t first = BLOCK_X * THREADS * PLAIN_TURNS + THREAD, index = request->current[0];
    if (overflowed(reply))
        return;
    UNROLL for (int turn = 0; turn < PLAIN_TURNS; turn++)
    {
        uint32_t r = first + turn * THREADS;
        if (r < args.first_bin || r >= args.harmonics)
            continue;
        float q[17];
        UNROLL for (int n = 1; n <= 16; n++) q[n] = (power + term_bin(first, n))[turn * n * (THREADS / 16)];
        record_hits(args, request, reply, best, q, r, index);
    }
}
