/* The fused path's resampling, which also turns the series into columns, and its padding.
 * series[N] holds the series' mean, which is taken off every sample. */

#define RUN (2 * TILE_COLUMNS) /* a tile's samples in one row */
#define MIXED 0x40000000

/* The shift, source minus index, that all samples of a run share; or MIXED where that is not certain.
 *
 * Compatible: the rounded phase never turns back, so within one table entry the delay follows a parabola from
 * one end's value to the other's. `slack` covers its sag and all roundings. The rounding of the position
 * is monotonic, and is the same throughout a binade, of which a run beyond the first few meets at most two.
 */
INLINE int32_t common_shift(const struct arguments args, const struct orbit *orbit, GLOBAL const float *table,
                            uint32_t first)
{
    uint32_t last = first + RUN - 1;
    if (first < 4 * RUN || last >= orbit->length)
        return MIXED;
    int32_t shift;
    bool same = true;
    if (args.resampler == RESAMPLER_COMPATIBLE) {
        int32_t entry, last_entry;
        float a = orbit_compatible_delay(orbit, first, args.step, args.rate, table, &entry);
        float b = orbit_compatible_delay(orbit, last, args.step, args.rate, table, &last_entry);
        float speed = fabsf(orbit->omega) * args.step;
        float sweep = RUN * speed + 1e-6f * (speed * (float)last + fabsf(orbit->psi) + 1);
        float slack = fabsf(orbit->tau) * args.rate * (1.5e-6f + sweep * sweep);
        float low = fminf(a, b) - slack, high = fmaxf(a, b) + slack;
        shift = orbit_compatible_source(first, low) - (int32_t)first;
        same = entry == last_entry && orbit_compatible_source(first, high) == (int32_t)first + shift &&
               orbit_compatible_source(last, low) == (int32_t)last + shift &&
               orbit_compatible_source(last, high) == (int32_t)last + shift;
    } else {
        shift = 0;
        NO_UNROLL for (uint32_t knot = 0; knot <= RUN; knot += ORBIT_RUN)
        {
            int64_t delay = orbit_exact_delay(orbit, first + knot);
            int32_t here = orbit_exact_source(0, delay, delay);
            same = same && (knot == 0 || here == shift);
            shift = here;
        }
    }
    return same && (int32_t)first + shift >= 0 && last + shift < args.samples ? shift : MIXED;
}

INLINE real scaled_samples(const float *samples, float scale, float offset)
{
#if SCREEN
    return real_of_two(fmaf(samples[0], scale, offset), fmaf(samples[1], scale, offset));
#else
    return fmaf(samples[0], scale, offset);
#endif
}

/* A block copies a tile of TILE_ROWS runs. Nearly all have one shift; the rest go sample by sample. */
KERNEL(resample, THREADS, 4)
(COMMON, GLOBAL const float *RESTRICT series, GLOBAL uint2 *RESTRICT out, GLOBAL struct notes *notes)
{
    SHARED real tile[TILE_ROWS][RUN + 1];
    SHARED int32_t shifts[TILE_ROWS][TEMPLATES_IN_REAL];
    SHARED uint32_t mixed[TILE_ROWS], mixed_count;
    SHARED float scratch[THREADS + 16];
    stamp(reply);
    GLOBAL const struct orbit *orbits =
        request->orbits + request->cursor[args.lane] + TEMPLATES_IN_REAL * BLOCK_Z;
    uint32_t stride = 2 * args.columns, start = BLOCK_Y * TILE_ROWS * stride + BLOCK_X * RUN;
    float mean = series[args.samples], offset = -mean * args.scale;
    if (THREAD == 0)
        mixed_count = 0;
    if (THREAD < TILE_ROWS * TEMPLATES_IN_REAL) {
        struct orbit orbit = orbits[THREAD / TILE_ROWS];
        shifts[THREAD % TILE_ROWS][THREAD / TILE_ROWS] =
            common_shift(args, &orbit, request->table, start + THREAD % TILE_ROWS * stride);
    }
    BARRIER();

    /* All loads are under way before the first is used. */
    uint32_t place = THREAD % RUN, first_row = THREAD / RUN;
    float got[TILE_ROWS * RUN / THREADS][TEMPLATES_IN_REAL];
    UNROLL for (int n = 0; n < TILE_ROWS * RUN / THREADS; n++)
    {
        uint32_t row = first_row + n * (THREADS / RUN);
        UNROLL for (int which = 0; which < TEMPLATES_IN_REAL; which++) got[n][which] =
            series[min(start + row * stride + place + shifts[row][which], args.samples)];
    }
    if (THREAD < TILE_ROWS && (shifts[THREAD][0] == MIXED || shifts[THREAD][TEMPLATES_IN_REAL - 1] == MIXED))
        mixed[atomic_add(&mixed_count, 1u)] = THREAD;
    UNROLL for (int n = 0; n < TILE_ROWS * RUN / THREADS; n++) tile[first_row + n * (THREADS / RUN)][place] =
        scaled_samples(got[n], args.scale, offset);
    BARRIER();

    for (uint32_t n = first_row; n < mixed_count; n += THREADS / RUN) {
        uint32_t row = mixed[n], i = start + row * stride + place;
        UNROLL for (int which = 0; which < TEMPLATES_IN_REAL; which++)
        {
            uint32_t source = i + shifts[row][which];
            if (shifts[row][which] == MIXED) {
                struct orbit orbit = orbits[which];
                source = i < orbit.length ? orbit_source(&orbit, i, args.resampler, args.samples, args.step,
                                                         args.rate, request->table)
                                          : args.samples;
            }
            got[0][which] = series[source];
        }
        tile[row][place] = scaled_samples(got[0], args.scale, offset);
    }
    BARRIER();

    uint32_t row = THREAD % TILE_ROWS, first_column = THREAD / TILE_ROWS;
    out += (BLOCK_Z * args.columns + BLOCK_X * TILE_COLUMNS) * args.filled_rows + BLOCK_Y * TILE_ROWS + row;
    real sum = real_of_bits(0u);
    UNROLL for (int n = 0; n < TILE_COLUMNS; n += THREADS / TILE_ROWS)
    {
        point value = {tile[row][2 * (first_column + n)], tile[row][2 * (first_column + n) + 1]};
        out[(first_column + n) * args.filled_rows] = point_bits(value);
        sum = real_add(sum, real_add(value.re, value.im));
    }
    UNROLL for (int which = 0; which < TEMPLATES_IN_REAL; which++)
    {
        float total = block_sum(real_part(sum, which), scratch);
        if (THREAD == 0)
            notes->partials[(TEMPLATES_IN_REAL * BLOCK_Z + which) * tile_count(args) + BLOCK_Y * BLOCKS_X +
                            BLOCK_X] = total;
    }
}

#if !SCREEN
/* Pads with the mean up to the end of the filled rows. The column pass then takes the mean off all those
 * rows, which changes only bin 0 and leaves zeros beyond them. args.box is the number of residues. */
KERNEL(pad, THREADS, 4)(COMMON, GLOBAL float *out, GLOBAL struct notes *notes)
{
    SHARED float scratch[THREADS + 16];
    stamp(reply);
    uint32_t length = request->orbits[request->cursor[args.lane] + BLOCK_Z].length, tiles = tile_count(args);
    float mean = array_sum(notes->partials + BLOCK_Z * tiles, tiles, scratch) / (float)max(length, 1u);

    uint32_t column = BLOCK_X * (THREADS / 8) + THREAD / 8, stride = 2 * args.columns;
    out += 2 * (BLOCK_Z * args.columns + column) * args.filled_rows;
    for (uint32_t row = length / stride + 8 * BLOCK_Y + THREAD % 8; row < args.filled_rows;
         row += 8 * BLOCKS_Y) {
        for (uint32_t part = 0; part < 2; part++) {
            if (row * stride + 2 * column + part >= length)
                out[2 * row + part] = mean;
        }
    }

    if (BLOCK_X == 0 && BLOCK_Y == 0 && THREAD < args.box) {
        uint32_t radix = args.group / args.box;
        float2 sum = make_float2(0.0f, 0.0f);
        for (uint32_t chunk = 0; chunk < args.filled_rows / (radix * radix); chunk++) {
            float2 w = root(THREAD * chunk % args.box, args.box);
            sum = make_float2(sum.x + w.x, sum.y + w.y);
        }
        sum = root_product(sum, make_float2(-mean, -mean));
        notes->offsets[BLOCK_Z][2 * THREAD] = sum.x;
        notes->offsets[BLOCK_Z][2 * THREAD + 1] = sum.y;
    }
}
#endif
