/* Transforms of 16 or 32 points that one thread keeps in its registers. */

/* A complex number, x + iy. It is a vector and not a struct, since Mesa's rusticl takes minutes to compile
 * arrays of structs, and some versions of it compute them wrongly. */
#if SCREEN
typedef uint2 point;
#define make_point make_uint2
#else
typedef float2 point;
#define make_point make_float2
#endif

INLINE point point_of_bits(uint2 bits)
{
    return make_point(real_of_bits(bits.x), real_of_bits(bits.y));
}

INLINE uint2 point_bits(point value)
{
    return make_uint2(real_bits(value.x), real_bits(value.y));
}

INLINE point point_of(float2 value)
{
    return make_point(real_of(value.x), real_of(value.y));
}

/* a + w * b */
INLINE point point_fma(point w, point b, point a)
{
    return make_point(real_fma(w.x, b.x, real_fma(real_neg(w.y), b.y, a.x)),
                      real_fma(w.x, b.y, real_fma(w.y, b.x, a.y)));
}

/* a + w * b and a - w * b, in six operations */
INLINE void butterfly(point *a, point *b, point w)
{
    point sum = point_fma(w, *b, *a);
#if SCREEN
    real two = 0x40004000u;
#else
    real two = 2.0f;
#endif
    *b = make_point(real_fma(two, (*a).x, real_neg(sum.x)), real_fma(two, (*a).y, real_neg(sum.y)));
    *a = sum;
}

INLINE float2 root_product(float2 a, float2 b)
{
    return make_float2(mad(a.x, b.x, -a.y * b.y), mad(a.x, b.y, a.y * b.x));
}

/* exp(-2 pi i turns), for at most an eighth of a turn */
INLINE float2 small_root(float turns)
{
    float x = turns * -6.2831853072f, q = x * x;
    float cosine =
        mad(q, mad(q, mad(q, mad(q, 2.44331571e-5f, -1.38873163e-3f), 4.16666457e-2f), -0.5f), 1.0f);
    float sine = mad(x * q, mad(q, mad(q, -1.95152959e-4f, 8.33216087e-3f), -1.66666546e-1f), x);
    return make_float2(cosine, sine);
}

/* exp(-2 pi i k / n), for k below n */
INLINE float2 root(uint32_t k, uint32_t n)
{
    float turns = (float)k * (1.0f / (float)n), quarters = rintf(4 * turns);
    float2 w = small_root(mad(-0.25f, quarters, turns));
    if ((int)quarters & 1)
        w = make_float2(w.y, -w.x);
    return (int)quarters & 2 ? make_float2(-w.x, -w.y) : w;
}

/* cos(2 pi k / 64), for a constant k up to 16 */
INLINE float cosine64(int k)
{
    /* clang-format off */
    return k == 0 ? 1.0f : k == 1 ? 0.9951847267f : k == 2 ? 0.9807852804f : k == 3 ? 0.9569403357f
         : k == 4 ? 0.9238795325f : k == 5 ? 0.8819212643f : k == 6 ? 0.8314696123f : k == 7 ? 0.7730104534f
         : k == 8 ? 0.7071067812f : k == 9 ? 0.6343932842f : k == 10 ? 0.5555702330f : k == 11 ? 0.4713967368f
         : k == 12 ? 0.3826834324f : k == 13 ? 0.2902846773f : k == 14 ? 0.1950903220f
         : k == 15 ? 0.0980171403f : 0.0f;
    /* clang-format on */
}

/* w * exp(-2 pi i k / 64), for a constant k below 16 */
INLINE float2 turned64(float2 w, int k)
{
    return k ? root_product(w, make_float2(cosine64(k), -cosine64(16 - k))) : w;
}

/* Where output i of a transform of `size` points ends up: its bits reversed. */
#define OUTPUT(i, size)                                                                                      \
    ((((i) & 1) << 4 | ((i) & 2) << 2 | ((i) & 4) | ((i) & 8) >> 2 | ((i) & 16) >> 4) / (32 / (size)))

/* Joins transforms of `span` points into ones of twice that. A macro, so that every compiler sees constant
 * loop bounds and keeps v in registers. */
#define FFT_STAGE(v, size, span, twist)                                                                      \
    UNROLL for (int k = 0; k < ((span) + 1) / 2; k++)                                                        \
    {                                                                                                        \
        point w = point_of(turned64(twist, k * 32 / (span))), quarter = make_point(w.y, real_neg(w.x));      \
        UNROLL for (int start = 0; start < (size); start += 2 * (span))                                      \
        {                                                                                                    \
            int i = start + k, j = i + (span) / 2;                                                           \
            butterfly(&v[OUTPUT(i, size)], &v[OUTPUT(i + (span), size)], w);                                 \
            if ((span) > 1)                                                                                  \
                butterfly(&v[OUTPUT(j, size)], &v[OUTPUT(j + (span), size)], quarter);                       \
        }                                                                                                    \
    }

/* These transform v[i] * (sign * exp(-2 pi i turns))^i, for turns up to 1 / size. That ramp is the twiddle
 * factor between two steps of a longer transform; it rides in the butterflies' own factors and costs nothing.
 */
INLINE void twisted_fft32(point *v, float turns, float sign)
{
    float2 w1 = small_root(turns), w2 = root_product(w1, w1), w4 = small_root(4 * turns);
    float2 w8 = root_product(w4, w4), w16 = root_product(w8, w8),
           last = make_float2(sign * w1.x, sign * w1.y);
    FFT_STAGE(v, 32, 1, w16)
    FFT_STAGE(v, 32, 2, w8)
    FFT_STAGE(v, 32, 4, w4)
    FFT_STAGE(v, 32, 8, w2)
    FFT_STAGE(v, 32, 16, last)
}

INLINE void twisted_fft16(point *v, float turns, float sign)
{
    float2 w1 = small_root(turns), w2 = small_root(2 * turns), w4 = root_product(w2, w2);
    float2 w8 = root_product(w4, w4), last = make_float2(sign * w1.x, sign * w1.y);
    FFT_STAGE(v, 16, 1, w8)
    FFT_STAGE(v, 16, 2, w4)
    FFT_STAGE(v, 16, 4, w2)
    FFT_STAGE(v, 16, 8, last)
}

/* Hands a transform's outputs to other threads: output a goes to shared[write_at], and input i comes from
 * shared[read_at]. Real parts cross first and imaginary parts after, which halves the shared memory. */
#define EXCHANGE(v, size, shared, write_at, read_at)                                                         \
    {                                                                                                        \
        real arrived[size];                                                                                  \
        UNROLL for (int a = 0; a < (size); a++) shared[write_at] = v[OUTPUT(a, size)].x;                     \
        BARRIER();                                                                                           \
        UNROLL for (int i = 0; i < (size); i++) arrived[i] = shared[read_at];                                \
        BARRIER();                                                                                           \
        UNROLL for (int a = 0; a < (size); a++) shared[write_at] = v[OUTPUT(a, size)].y;                     \
        BARRIER();                                                                                           \
        UNROLL for (int i = 0; i < (size); i++)                                                              \
        {                                                                                                    \
            v[i].x = arrived[i];                                                                             \
            v[i].y = shared[read_at];                                                                        \
        }                                                                                                    \
    }
