/* The filter bank's resampling, which gives addresses instead of moving samples. */

/* Fills the pool's copies with the series, less its mean. A thread takes four samples. */
KERNEL(halve, THREADS, 4)(COMMON, GLOBAL const float *RESTRICT series, GLOBAL uint2 *RESTRICT pool)
{
    stamp(reply);
    float x[7], mean = series[CHANNEL_SAMPLES];
    UNROLL for (int i = 0; i < 7; i++) x[i] =
        (series[min(4 * GLOBAL_THREAD + i, (uint32_t)CHANNEL_SAMPLES)] - mean) * SERIES_SCALE;
    UNROLL for (int copy = 0; copy < 4; copy++) pool[copy * (CHANNEL_SAMPLES / 4) + GLOBAL_THREAD] =
        make_uint2(real_of_two(x[copy], x[copy + 1]), real_of_two(x[copy + 2], x[copy + 3]));
    if (GLOBAL_THREAD < POOL_RUN / 4)
        pool[POOL_ZEROS + GLOBAL_THREAD] = make_uint2(0u, 0u);
}

/* A thread finds where one run of template BLOCK_Z lies in the pool. Runs without a single shift are written
 * out as patches, among the lane's own, which start at args.first. */
KERNEL(locate, POOL_RUN, 8)(COMMON, GLOBAL uint2 *pool, GLOBAL struct channel_lists *lists)
{
    SHARED uint32_t starts[POOL_RUN], count;
    stamp(reply);
    struct orbit orbit = request->orbits[request->cursor[args.lane] + BLOCK_Z];
    if (THREAD == 0)
        count = 0;
    if (BLOCK_X + BLOCK_Z + THREAD == 0) {
        request->current[args.lane] = request->cursor[args.lane];
        lists->suspect_count = 0;
    }
    BARRIER();

    uint32_t run = POOL_RUN * BLOCK_X + THREAD, place = POOL_ZEROS;
    uint32_t first = POOL_RUN * run - (HOPS - 1) * HOP; /* wraps round before the series' start */
    uint32_t patches = args.first + BLOCK_Z * (CHANNEL_SAMPLES / 4);
    if (first < orbit.length) {
        uint32_t from = first + compatible_shift(args, &orbit, request->table, first, POOL_RUN);
        bool whole = first + POOL_RUN <= orbit.length && from <= CHANNEL_SAMPLES - POOL_RUN;
        place = whole ? from % 4 * (CHANNEL_SAMPLES / 4) + from / 4 : patches + first / 4;
        if (!whole)
            starts[atomic_add(&count, 1u)] = first;
    }
    if (run < 8 * STRIPES)
        lists->places[BLOCK_Z / 2][run % 8][run / 8][BLOCK_Z % 2] = place;
    BARRIER();

    for (uint32_t n = THREAD / 32; n < count; n += POOL_RUN / 32) {
        uint32_t got[4], start = starts[n] + 4 * (THREAD % 32);
        UNROLL for (int j = 0; j < 4; j++)
        {
            uint32_t from = orbit_source(&orbit, start + j, RESAMPLER_COMPATIBLE, CHANNEL_SAMPLES, args.step,
                                         args.rate, request->table);
            got[j] = ((GLOBAL const uint16_t *)pool)[start + j < orbit.length ? from : 4 * POOL_ZEROS];
        }
        pool[patches + start / 4] = make_uint2(got[0] | got[1] << 16, got[2] | got[3] << 16);
    }
}
