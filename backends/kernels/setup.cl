/* A batch's start and end, and a job's set-up: whitening, and the series' mean. */

KERNEL(begin, THREADS, 1)(COMMON)
{
    if (THREAD < LEVELS)
        reply->counts[THREAD] = 0;
    if (THREAD <= REQUEST_LIMIT / 32)
        reply->doubtful[THREAD] = reply->leaky[THREAD] = 0;
    if (THREAD == 0) {
        reply->overflowed = 0;
        reply->began = device_clock();
    }
}

KERNEL(end, THREADS, 1)(COMMON)
{
    if (THREAD == 0)
        reply->ended = device_clock();
}

KERNEL(clear, THREADS, 4)(COMMON, GLOBAL uint32_t *words)
{
    stamp(reply);
    if (GLOBAL_THREAD < args.end)
        words[GLOBAL_THREAD] = 0;
}

/* The yardstick for bandwidth. */
KERNEL(copy, THREADS, 4)(COMMON, GLOBAL const uint4 *RESTRICT from, GLOBAL uint4 *RESTRICT to)
{
    stamp(reply);
    if (GLOBAL_THREAD < args.end)
        to[GLOBAL_THREAD] = from[GLOBAL_THREAD];
}

KERNEL(series_sum, THREADS, 4)(COMMON, GLOBAL const float *series, GLOBAL struct notes *notes)
{
    SHARED float scratch[THREADS + 16];
    float sum = 0;
    for (uint32_t i = GLOBAL_THREAD; i < args.samples; i += BLOCKS_X * THREADS) {
        stamp(reply);
        sum += series[i];
    }
    sum = block_sum(sum, scratch);
    if (THREAD == 0)
        notes->partials[BLOCK_X] = sum;
}

KERNEL(series_mean, THREADS, 1)(COMMON, GLOBAL float *series, GLOBAL const struct notes *notes)
{
    SHARED float scratch[THREADS + 16];
    float sum = array_sum(notes->partials, args.end, scratch);
    if (THREAD == 0)
        series[args.samples] = sum / (float)args.samples;
}

/* The first sample of the point that this thread packs, column by column. Both transforms give twice the
 * spectrum, so the samples are halved. */
INLINE uint32_t packed_sample(const struct arguments args)
{
    return 2 * (GLOBAL_THREAD / args.filled_rows + GLOBAL_THREAD % args.filled_rows * args.columns);
}

KERNEL(pack_series, THREADS, 4)(COMMON, GLOBAL const float *RESTRICT series, GLOBAL float2 *RESTRICT out)
{
    stamp(reply);
    uint32_t i = packed_sample(args);
    if (GLOBAL_THREAD < args.columns * args.filled_rows)
        out[GLOBAL_THREAD] = make_float2(i < args.samples ? 0.5f * series[i] : 0,
                                         i + 1 < args.samples ? 0.5f * series[i + 1] : 0);
}

/* The way back needs no inverse transform. Re - Im of a real series' spectrum is its Hartley transform, which
 * is its own inverse, and so is found by transforming forward again. */
INLINE float hartley(GLOBAL const float2 *spectrum, uint32_t padded, uint32_t i)
{
    float2 bin = spectrum[min(i, padded - i)];
    return i == 0 || i == padded / 2 ? bin.x : i < padded / 2 ? bin.x - bin.y : bin.x + bin.y;
}

KERNEL(pack_spectrum, THREADS, 4)
(COMMON, GLOBAL const float2 *RESTRICT spectrum, GLOBAL const float *RESTRICT gains,
 GLOBAL float2 *RESTRICT out)
{
    stamp(reply);
    uint32_t i = packed_sample(args), m = args.padded;
    if (GLOBAL_THREAD < m / 2)
        out[GLOBAL_THREAD] = make_float2(0.5f * gains[min(i, m - i)] * hartley(spectrum, m, i),
                                         0.5f * gains[min(i + 1, m - i - 1)] * hartley(spectrum, m, i + 1));
}

KERNEL(unpack_series, THREADS, 4)
(COMMON, GLOBAL const float2 *RESTRICT spectrum, GLOBAL float *RESTRICT series)
{
    stamp(reply);
    if (GLOBAL_THREAD < args.samples)
        series[GLOBAL_THREAD] = args.scale * hartley(spectrum, args.padded, GLOBAL_THREAD);
}

/* Each zapped bin is three words: the bin, and its real and imaginary part. */
KERNEL(zap, THREADS, 4)(COMMON, GLOBAL const uint32_t *zaps, GLOBAL uint2 *spectrum, GLOBAL float *gains)
{
    if (GLOBAL_THREAD >= args.end)
        return;
    zaps += 3 * GLOBAL_THREAD;
    spectrum[zaps[0]] = make_uint2(zaps[1], zaps[2]);
    gains[zaps[0]] = 1;
}
