/* The fused path's resampling, which also turns the series into columns. series[N] holds the series' mean,
 * which is taken off every sample.
 *
 * A block copies a tile of TILE_ROWS runs. Nearly all runs have one shift, source minus index, for all their
 * samples. The others are MIXED, and go sample by sample. */

#define EXACT VARIANT_A
#define RUN (2 * TILE_COLUMNS)
#define TURNS (TILE_ROWS * RUN / THREADS) /* samples for each thread */

#if EXACT
/* The delay is a straight line between knots, so the knots alone decide. */
INLINE int32_t exact_shift(const struct orbit *orbit, uint32_t first, LOCAL int64_t *knots)
{
    int32_t shift = 0;
    NO_UNROLL for (uint32_t knot = 0; knot <= RUN / ORBIT_RUN; knot++)
    {
        int64_t delay = knots[knot] = orbit_exact_delay(orbit, first + knot * ORBIT_RUN);
        int32_t here = orbit_exact_source(0, delay, delay);
        shift = knot == 0 || here == shift ? here : MIXED;
    }
    return shift;
}
#endif

KERNEL(resample, THREADS, 4)
(COMMON, GLOBAL const float *RESTRICT series, GLOBAL uint2 *RESTRICT out, GLOBAL struct notes *notes)
{
    SHARED real tile[TILE_ROWS][RUN + 1], sums[THREADS];
    SHARED int32_t shifts[TILE_ROWS][TEMPLATES_IN_REAL];
    SHARED float parts[TEMPLATES_IN_REAL][16];
#if EXACT
    SHARED int64_t knots[TILE_ROWS][TEMPLATES_IN_REAL][RUN / ORBIT_RUN + 1];
#endif
    GLOBAL const struct orbit *orbits =
        request->orbits + request->cursor[args.lane] + TEMPLATES_IN_REAL * BLOCK_Z;
    uint32_t stride = 2 * args.columns, start = BLOCK_Y * TILE_ROWS * stride + BLOCK_X * RUN;
    float scale = SCREEN ? args.scale * request->dimming : args.scale, offset = -series[args.samples] * scale;
    if (THREAD < TILE_ROWS * TEMPLATES_IN_REAL) {
        uint32_t row = THREAD % TILE_ROWS, which = THREAD / TILE_ROWS, first = start + row * stride;
        struct orbit orbit = orbits[which];
#if EXACT
        int32_t shift = exact_shift(&orbit, first, knots[row][which]);
#else
        int32_t shift = compatible_shift(args, &orbit, request->table, first, RUN);
#endif
        bool inside =
            first + RUN <= orbit.length && (int32_t)first + shift >= 0 && first + RUN + shift <= args.samples;
        shifts[row][which] = inside ? shift : MIXED;
    }
    BARRIER();

    /* All loads are under way before the first is used. */
    uint32_t place = THREAD % RUN, first_row = THREAD / RUN;
    float got[TURNS][TEMPLATES_IN_REAL];
    UNROLL for (int which = 0; which < TEMPLATES_IN_REAL; which++)
    {
        struct orbit orbit = orbits[which];
        UNROLL for (int n = 0; n < TURNS; n++)
        {
            uint32_t row = first_row + n * (THREADS / RUN), i = start + row * stride + place;
            int32_t source = i + shifts[row][which];
            if (shifts[row][which] == MIXED) {
#if EXACT
                LOCAL const int64_t *knot = knots[row][which] + place / ORBIT_RUN;
                source = orbit_exact_source(i, knot[0], knot[1]);
#else
                int32_t entry;
                source = orbit_compatible_source(
                    i, orbit_compatible_delay(&orbit, i, args.step, args.rate, request->table, &entry));
#endif
                source = i < orbit.length ? min(max(source, 0), (int32_t)args.samples - 1) : args.samples;
            }
            got[n][which] = series[source];
        }
    }
    /* Not mad: a second rounding would add noise to a series whose mean is large. */
    real sum = real_of_bits(0u);
    UNROLL for (int n = 0; n < TURNS; n++)
    {
        real value =
            real_of_two(fmaf(got[n][0], scale, offset), fmaf(got[n][TEMPLATES_IN_REAL - 1], scale, offset));
        tile[first_row + n * (THREADS / RUN)][place] = value;
        sum = real_add(sum, value);
    }
    sums[THREAD] = sum;
    BARRIER();

    uint32_t row = THREAD % TILE_ROWS, first_column = THREAD / TILE_ROWS;
    out += (BLOCK_Z * args.columns + BLOCK_X * TILE_COLUMNS) * args.filled_rows + BLOCK_Y * TILE_ROWS + row;
    UNROLL for (int n = 0; n < TILE_COLUMNS; n += THREADS / TILE_ROWS)
    {
        point value = make_point(tile[row][2 * (first_column + n)], tile[row][2 * (first_column + n) + 1]);
        out[(first_column + n) * args.filled_rows] = point_bits(value);
    }
    if (THREAD < 16 * TEMPLATES_IN_REAL) {
        float part = 0;
        UNROLL for (int i = 0; i < THREADS; i += 16) part += real_part(sums[i + THREAD % 16], THREAD / 16);
        parts[THREAD / 16][THREAD % 16] = part;
    }
    BARRIER();
    if (THREAD < TEMPLATES_IN_REAL) {
        float total = 0;
        UNROLL for (int i = 0; i < 16; i++) total += parts[THREAD][i];
        notes->partials[(TEMPLATES_IN_REAL * BLOCK_Z + THREAD) * tile_count(args) + BLOCK_Y * BLOCKS_X +
                        BLOCK_X] = total;
    }
    stamp(reply);
}

#undef EXACT
