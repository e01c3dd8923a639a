/* The filter bank's first pass: a block cuts quad BLOCK_Y of the pair of templates BLOCK_X into channels.
 * Pairs come first in the grid, so that all of a round share each stretch of the series through the cache. */

#define REACH (9 + 3 * HOPS) /* the stripes that a quad reads */
#define AHEAD 24             /* quads */

/* Channels lie at odd multiples of 1 / 8192, so a segment folds to 4096 samples with alternating signs, and
 * those to two complex series of 1024, for even and odd outputs. Nothing needs unpacking afterwards. This
 * gives the real and imaginary part of each, for two neighbouring samples of one template. */
INLINE void fold_segment(real *parts, const real *samples, const real *window, int segment)
{
    real u[4], root_half = real_of(0.70710678f);
    UNROLL for (int q = 0; q < 3 * HOPS; q++)
    {
        int h = 3 * segment + q;
        real weight = h / 4 % 2 ? real_neg(window[q]) : window[q];
        u[h % 4] = q < 4 ? real_mul(weight, samples[h]) : real_fma(weight, samples[h], u[h % 4]);
    }
    real less = real_sub(u[1], u[3]), more = real_add(u[1], u[3]);
    parts[0] = real_fma(root_half, less, u[0]);
    parts[1] = real_fma(real_neg(root_half), more, real_neg(u[2]));
    parts[2] = real_fma(real_neg(root_half), less, u[0]);
    parts[3] = real_fma(root_half, more, real_neg(u[2]));
}

KERNEL(split, THREADS, 2)
(COMMON, GLOBAL const struct channel_tables *RESTRICT tables, GLOBAL const uint2 *RESTRICT pool,
 GLOBAL const struct channel_lists *RESTRICT lists, GLOBAL uint2 *RESTRICT middle)
{
    SHARED real shared[8][4 * THREADS]; /* the real, and then the imaginary parts of eight transforms */
    uint32_t t = THREAD % THREADS, team = t / 32, place = t % 32, pair = BLOCK_X, quad = BLOCK_Y;
#ifdef HAVE_PTX
    uint32_t later = POOL_ZEROS; /* a run that a later block will want */
    if (t < 8 * 24 && quad + AHEAD < QUADS)
        later = lists->places[pair][t / 24][12 * (quad + AHEAD) + REACH - 12 + t % 24 / 2][t % 2];
#endif
    real samples[2][2][REACH], window[2][3 * HOPS]; /* [first or last two of four][template] */
    GLOBAL const uint4 *places = (GLOBAL const uint4 *)lists->places[pair][team][12 * quad];
    UNROLL for (int h = 0; h < REACH; h++)
    {
        uint4 at = places[h / 2];
        uint2 first = pool[place + (h % 2 ? at.z : at.x)], second = pool[place + (h % 2 ? at.w : at.y)];
        samples[0][0][h] = first.x, samples[1][0][h] = first.y;
        samples[0][1][h] = second.x, samples[1][1][h] = second.y;
    }
    UNROLL for (int q = 0; q < 3 * HOPS; q++)
    {
        uint2 four = ((GLOBAL const uint2 *)tables->window[quad % 2])[THREADS * q + t];
        window[0][q] = four.x, window[1][q] = four.y;
    }

    real re[32], im[32], roots[16];
    UNROLL for (int segment = 0; segment < 4; segment++)
    {
        UNROLL for (int two = 0; two < 2; two++)
        {
            real a[4], b[4];
            fold_segment(a, samples[two][0], window[two], segment);
            fold_segment(b, samples[two][1], window[two], segment);
            UNROLL for (int odd = 0; odd < 2; odd++)
            {
                int f = 4 * odd + segment, i = 4 * f + 2 * two;
                re[i] = low_halves(a[2 * odd], b[2 * odd]);
                re[i + 1] = high_halves(a[2 * odd], b[2 * odd]);
                im[i] = low_halves(a[2 * odd + 1], b[2 * odd + 1]);
                im[i + 1] = high_halves(a[2 * odd + 1], b[2 * odd + 1]);
                if (two)
                    ((LOCAL uint4 *)shared[f])[t] = pack_four(re + 4 * f);
            }
        }
    }
    LOAD_ROOTS(roots, tables->split_first, team / 4)
#ifdef HAVE_PTX
    if (later != POOL_ZEROS) {
        UNROLL for (int line = 0; line < 3;
                    line++) asm volatile("prefetch.global.L2 [%0];" ::"l"(pool + later + min(16 * line, 31)));
    }
#endif

    point v[32];
    LOCAL real *own = shared[team];
    BARRIER();
    UNROLL for (int i = 0; i < 32; i++) v[i].x = own[32 * i + place];
    BARRIER();
    UNROLL for (int f = 0; f < 8; f++)((LOCAL uint4 *)shared[f])[t] = pack_four(im + 4 * f);
    BARRIER();
    UNROLL for (int i = 0; i < 32; i++) v[i].y = own[32 * i + place];
    stored_fft32(v, roots);
    LOAD_ROOTS(roots, tables->split_second, t / 4)
    WARP_BARRIER();
    UNROLL for (int a = 0; a < 32; a++) own[32 * a + (place ^ 4 * team)] = v[OUTPUT(a, 32)].x;
    BARRIER();
    UNROLL for (int i = 0; i < 8; i++) unpack_four(re + 4 * i, ((LOCAL uint4 *)shared[t % 8])[t ^ i]);
    BARRIER();
    UNROLL for (int a = 0; a < 32; a++) own[32 * a + (place ^ 4 * team)] = v[OUTPUT(a, 32)].y;
    BARRIER();
    UNROLL for (int i = 0; i < 8; i++) unpack_four(im + 4 * i, ((LOCAL uint4 *)shared[t % 8])[t ^ i]);
    UNROLL for (int i = 0; i < 32; i++) v[i] = make_point(re[i], im[i]);
    stored_fft32(v, roots);

    middle += channel_index(pair, t / 4, EMPTY_QUADS + quad) + t % 4;
    UNROLL for (int b = 0; b < 32; b++)
    {
        point z = v[OUTPUT(b, 32)];
        if (channel_of_output(t / 4 + 64 * b) < channel_count(args))
            middle[channel_index(0, 64 * b, 0)] = make_point(z.x, b < 16 ? z.y : real_neg(z.y));
    }
    stamp(reply);
}

#undef REACH
#undef AHEAD
