/* The fused transform's second pass: a block takes four rows and their mirrors, of 32 * 32 points each, and
 * unpacks the real spectrum. With FOLD 2 the column pass worked on twice as many columns of half the length,
 * and its last step happens here, as the rows load.
 *
 * It writes the power and its peaks, or with SPECTRUM the complex bins in their natural order. */

#define FOLD VARIANT_A
#define SPECTRUM VARIANT_B
#define FALLING (4 * ROW_LENGTH)

KERNEL(rows, THREADS, SCREEN ? 2 : 3)
(COMMON, GLOBAL const uint2 *RESTRICT middle, GLOBAL uint4 *RESTRICT out, GLOBAL peak *RESTRICT peaks)
{
    /* No room is left for padding, so bits of the addresses are flipped against bank conflicts. */
    SHARED real shared[32 * THREADS];
    stamp(reply);
    uint32_t rows = row_count(args), groups = 1u << args.groups_log, regular = rows / 8;
    /* Blocks that read the same rows of the middle run side by side. */
    uint32_t block = FOLD == 1 || BLOCK_X >= regular ? BLOCK_X : BLOCK_X / 2 + BLOCK_X % 2 * (regular / 2);
    uint32_t place = THREAD / 8, mirror = THREAD % 2, pair = THREAD % 8 / 2;
    uint32_t group = block / (args.group / 8), residue = block % (args.group / 8) * 4 + pair;
    uint32_t slot = 2 * residue + mirror, stored_group = group;
    bool conjugate = mirror && (residue == 0 || block >= regular);
    if (block >= regular) {
        group = (block - regular) * 4 + pair, residue = args.group / 2;
        slot = 1, stored_group = mirror ? groups - 1 - group : group;
    } else if (conjugate) {
        slot = 0, stored_group = groups - group;
    }
    uint32_t row = group * args.group + residue;
    slot += (stored_group & (groups / FOLD - 1)) * args.group;

    point v[32];
    middle += BLOCK_Z * (args.padded / 2) + middle_index(slot, place, FOLD * ROW_LENGTH);
#if FOLD == 1
    UNROLL for (int i = 0; i < 32; i++) v[i] = point_of_bits(load_once(middle + 8 * 32 * i));
#else
    float2 fold = root(row, rows);
    point w = point_of(make_float2(fold.x, conjugate ? -fold.y : fold.y));
#define JOIN_HALVES(i)                                                                                       \
    v[i] = point_fma(w, point_of_bits(middle[8 * (32 * (i) + ROW_LENGTH)]),                                  \
                     point_of_bits(middle[8 * 32 * (i)]));
    SIXTEEN_TIMES(JOIN_HALVES, 0)
    SIXTEEN_TIMES(JOIN_HALVES, 16)
#endif
    if (conjugate) {
        UNROLL for (int i = 0; i < 32; i++) v[i].y = real_neg(v[i].y);
    }
    float per_point = 2.0f / (float)args.padded;
    twisted_fft32(v, (float)(32 * row) * per_point, 1.0f);
    EXCHANGE(v, 32, shared, THREADS * a + (THREAD ^ 8 * (a % 4)),
             THREADS * place + 32 * (i / 4) + (THREAD % 32 ^ 8 * (i % 4)))

    /* The sign swaps the halves of a mirror's output, so each thread keeps 16 values and hands 16 over. */
    uint32_t bin = row + rows * place;
    twisted_fft32(v, (float)bin * per_point, mirror ? -1.0f : 1.0f);
    BARRIER();
#ifdef __CUDACC__
#define FROM_PARTNER(value) __shfl_xor_sync(~0u, value, 1)
#else
#define FROM_PARTNER(value) (value)
    UNROLL for (int b = 16; b < 32; b++)
    {
        shared[(2 * b - 32) * THREADS + THREAD] = v[OUTPUT(b, 32)].x;
        shared[(2 * b - 31) * THREADS + THREAD] = v[OUTPUT(b, 32)].y;
    }
    BARRIER();
    UNROLL for (int b = 16; b < 32; b++)
    {
        v[OUTPUT(b, 32)].x = shared[(2 * b - 32) * THREADS + (THREAD ^ 1)];
        v[OUTPUT(b, 32)].y = shared[(2 * b - 31) * THREADS + (THREAD ^ 1)];
    }
    BARRIER();
#endif

    /* Sum and difference are the spectra of the even and the odd samples; one more butterfly joins them. */
    float2 join = small_root((float)bin * (0.5f * per_point));
    if (!mirror)
        join = make_float2(join.y, -join.x);
#if SPECTRUM
#define KEEP(b)                                                                                              \
    uint32_t k = bin + 32 * rows * ((b) + 16 * mirror);                                                      \
    falling.y = real_neg(falling.y);                                                                         \
    ((GLOBAL uint2 *)out)[k] = point_bits(rising);                                                           \
    if (residue != 0 || k == 0) /* the others of residue 0 are some pair's rising bins */                    \
        ((GLOBAL uint2 *)out)[args.padded / 2 - k] = point_bits(falling);
#else
#define KEEP(b)                                                                                              \
    uint32_t at = ((4 * place + pair) ^ 16 * mirror) + mirror * 2 * ROW_LENGTH + 128 * (b);                  \
    shared[at] = real_fma(rising.x, rising.x, real_mul(rising.y, rising.y));                                 \
    shared[at + FALLING] = real_fma(falling.x, falling.x, real_mul(falling.y, falling.y));
#endif
#define UNPACK(b)                                                                                            \
    {                                                                                                        \
        point own = v[OUTPUT(b, 32)], handed = v[OUTPUT((b) + 16, 32)];                                      \
        point other = make_point(FROM_PARTNER(handed.x), FROM_PARTNER(handed.y));                            \
        point rising = make_point(real_add(own.x, other.x), real_add(own.y, other.y));                       \
        point falling = make_point(real_sub(own.x, other.x), real_sub(own.y, other.y));                      \
        butterfly(&rising, &falling, point_of(turned64(join, b)));                                           \
        KEEP(b)                                                                                              \
    }
    SIXTEEN_TIMES(UNPACK, 0)

#if !SPECTRUM
    BARRIER();
    out += BLOCK_Z * (power_size(args) / 4) + 2 * block * args.used_columns;
    peaks += peak_index(args, BLOCK_Z, block, 0);
    uint32_t brightest = 0;
    UNROLL for (int done = 0; done < ROW_LENGTH; done += THREADS)
    {
        uint32_t column = done + THREAD, opposite = ROW_LENGTH - 1 - column;
        uint4 up = *(LOCAL uint4 *)(shared + (4 * column ^ column / 512 * 16));
        uint4 down = *(LOCAL uint4 *)(shared + FALLING + (4 * opposite ^ opposite / 512 * 16));
        uint32_t rising = larger_power(larger_power(up.x, up.y), larger_power(up.z, up.w));
        uint32_t rest = larger_power(down.y, larger_power(down.z, down.w));
        brightest = larger_power(larger_power(brightest, rising), larger_power(rest, down.x));
        if (column < args.used_columns) {
            store_once(out + column, up);
            store_once(out + args.used_columns + column, down);
            peaks[PEAK_RISING * args.used_columns + column] = peak_of_power(rising);
            peaks[PEAK_FIRST * args.used_columns + column] = peak_of_power(down.x);
            peaks[PEAK_REST * args.used_columns + column] = peak_of_power(rest);
        }
    }
#if SCREEN
    UNROLL for (int which = 0; which < 2; which++)
    {
        if (!(real_part(brightest, which) <= request->bright)) {
            uint32_t index = request->cursor[args.lane] + 2 * BLOCK_Z + which;
            atomic_or(&reply->doubtful[index / 32], 1u << index % 32);
        }
    }
#endif
#endif
}

#undef FOLD
#undef SPECTRUM
#undef FALLING
#undef FROM_PARTNER
#undef JOIN_HALVES
#undef KEEP
#undef UNPACK
