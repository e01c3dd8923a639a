/* The filter bank's resampling, which gives addresses instead of moving samples. */

#define EXACT VARIANT_A
#define KNOTS (POOL_RUN / ORBIT_RUN) /* of the exact resampler, in a run */

/* Fills the pool's copies with the series, less its mean. A thread takes four samples. */
KERNEL(halve, THREADS, 4)(COMMON, GLOBAL const float *RESTRICT series, GLOBAL uint2 *RESTRICT pool)
{
    stamp(reply);
    uint32_t stride = pool_series(args.samples);
    float x[7], mean = series[args.samples], scale = SERIES_SCALE * request->dimming;
    UNROLL for (int i = 0; i < 7; i++) x[i] =
        (series[min(4 * GLOBAL_THREAD + i, args.samples)] - mean) * scale;
    UNROLL for (int copy = 0; copy < 4; copy++) pool[copy * stride + GLOBAL_THREAD] =
        make_uint2(real_of_two(x[copy], x[copy + 1]), real_of_two(x[copy + 2], x[copy + 3]));
    if (GLOBAL_THREAD < POOL_RUN / 4)
        pool[4 * stride + GLOBAL_THREAD] = make_uint2(0u, 0u);
}

#if EXACT
/* The one shift of a run with these delays at its ends, or MIXED. In between, a sine leaves the straight line
 * by at most its amplitude times an eighth of the angle's square; `slack` covers that and all roundings. */
INLINE int32_t run_shift(const struct orbit *orbit, int64_t a, int64_t b)
{
    float angle = (float)(int64_t)orbit->phase_step * (POOL_RUN * 6.2832f * 0x1p-64f);
    float slack = fabsf((float)orbit->amplitude) / 4 * (0.126f * angle * angle + 1e-14f) + 16;
    int64_t room = (int64_t)fminf(slack, 0x1p24f);
    int64_t low = (a < b ? a : b) - room, high = (a < b ? b : a) + room;
    int32_t shift = orbit_exact_source(0, low, low);
    return orbit_exact_source(0, high, high) == shift ? shift : MIXED;
}
#endif

/* A thread finds where one run of template BLOCK_Z lies in the pool. Runs without a single shift are written
 * out as patches, among the lane's own, which start at args.first. args.box is the fold. */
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
    uint32_t stripe_runs = args.box / 4 / POOL_RUN, stride = pool_series(args.samples);
    /* This wraps round before the series' start. */
    uint32_t block_first = POOL_RUN * (POOL_RUN * BLOCK_X - 3 * (HOPS - 1) * stripe_runs);
#if EXACT
    SHARED int64_t knots[KNOTS * POOL_RUN + 1];
    NO_UNROLL for (uint32_t i = THREAD; i <= POOL_RUN; i += POOL_RUN) knots[KNOTS * i] =
        orbit_exact_delay(&orbit, block_first + POOL_RUN * i);
#endif
    BARRIER();

    uint32_t first = block_first + POOL_RUN * THREAD, place = 4 * stride;
    uint32_t patches = args.first + BLOCK_Z * stride;
    if (first < orbit.length) {
#if EXACT
        uint32_t from = first + run_shift(&orbit, knots[KNOTS * THREAD], knots[KNOTS * THREAD + KNOTS]);
#else
        uint32_t from = first + compatible_shift(args, &orbit, request->table, first, POOL_RUN);
#endif
        bool whole = first + POOL_RUN <= orbit.length && from <= args.samples - POOL_RUN;
        place = whole ? from % 4 * stride + from / 4 : patches + first / 4;
        if (!whole)
            starts[atomic_add(&count, 1u)] = first;
    }
    uint32_t run = POOL_RUN * BLOCK_X + THREAD, stripe = run >> popcount(stripe_runs - 1);
    if (stripe < STRIPE_LIMIT)
        lists->places[BLOCK_Z / 2][run & (stripe_runs - 1)][stripe][BLOCK_Z % 2] = place;
    BARRIER();

#if EXACT
    NO_UNROLL for (uint32_t i = THREAD; i < (KNOTS - 1) * count; i += POOL_RUN)
    {
        uint32_t at = starts[i / (KNOTS - 1)] + (1 + i % (KNOTS - 1)) * ORBIT_RUN;
        knots[(at - block_first) / ORBIT_RUN] = orbit_exact_delay(&orbit, at);
    }
    BARRIER();
#endif
    for (uint32_t n = THREAD / 32; n < count; n += POOL_RUN / 32) {
        uint32_t got[4], start = starts[n] + 4 * (THREAD % 32);
        UNROLL for (int j = 0; j < 4; j++)
        {
#if EXACT
            LOCAL const int64_t *knot = knots + (start - block_first) / ORBIT_RUN;
            uint32_t from =
                min(max(orbit_exact_source(start + j, knot[0], knot[1]), 0), (int32_t)args.samples - 1);
#else
            uint32_t from = orbit_source(&orbit, start + j, RESAMPLER_COMPATIBLE, args.samples, args.step,
                                         args.rate, request->table);
#endif
            got[j] = ((GLOBAL const uint16_t *)pool)[start + j < orbit.length ? from : 16 * stride];
        }
        pool[patches + start / 4] = make_uint2(got[0] | got[1] << 16, got[2] | got[3] << 16);
    }
}

#undef EXACT
#undef KNOTS
