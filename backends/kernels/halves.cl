/* What the filter bank's kernels share: moving halves about, a transform with stored factors, and suspects.
 */

#ifdef HAVE_PTX
/* Written so, the assembler folds a half that is taken twice into the instruction that uses it. */
#define HALVES_OPERATION(name, picked)                                                                       \
    INLINE real name(real a, real b)                                                                         \
    {                                                                                                        \
        real result;                                                                                         \
        asm("{ .reg .f16 a, b, c, d; mov.b32 {a, b}, %1; mov.b32 {c, d}, %2; mov.b32 %0, " picked "; }"      \
            : "=r"(result)                                                                                   \
            : "r"(a), "r"(b));                                                                               \
        return result;                                                                                       \
    }
HALVES_OPERATION(low_halves, "{a, c}")
HALVES_OPERATION(high_halves, "{b, d}")

/* Among 32 neighbouring threads. */
#define WARP_BARRIER() asm volatile("bar.warp.sync 0xffffffff;" ::: "memory")

/* For what is seldom read again, and should be first to leave the cache. */
INLINE void store_passing(GLOBAL uint4 *to, uint4 value)
{
    asm volatile("st.global.cs.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(value.x), "r"(value.y),
                 "r"(value.z), "r"(value.w));
}
#else
#define WARP_BARRIER BARRIER
#define store_passing(to, value) (*(to) = (value))
#define low_halves(a, b) (((a) & 0xffffu) | (b) << 16)
#define high_halves(a, b) ((a) >> 16 | ((b) & 0xffff0000u))
#endif

/* Each digit of `choice` picks one of the eight bytes of a and b. */
INLINE uint32_t pick_bytes(uint32_t a, uint32_t b, uint32_t choice)
{
    uint32_t result = 0;
#ifdef HAVE_PTX
    asm("prmt.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(choice));
#else
    UNROLL for (int i = 0; i < 4; i++) result |=
        ((choice >> 4 * i & 4 ? b : a) >> 8 * (choice >> 4 * i & 3) & 0xffu) << 8 * i;
#endif
    return result;
}

INLINE void unpack_four(real *to, uint4 from)
{
    to[0] = from.x, to[1] = from.y, to[2] = from.z, to[3] = from.w;
}

INLINE uint4 pack_four(const real *from)
{
    return make_uint4(from[0], from[1], from[2], from[3]);
}

#define LOAD_ROOTS(roots, table, n)                                                                          \
    UNROLL for (int part = 0; part < 4; part++)                                                              \
        unpack_four(roots + 4 * part, *(GLOBAL const uint4 *)table[part][n]);

#define STORED_STAGE(v, roots, span)                                                                         \
    UNROLL for (int n = 0; n < 16; n++)                                                                      \
    {                                                                                                        \
        int k = n % (span), i = n / (span) * 2 * (span) + k;                                                 \
        real both = roots[(span) / 2 + k % (((span) + 1) / 2)];                                              \
        real re = low_halves(both, both), im = high_halves(both, both);                                      \
        butterfly(&v[OUTPUT(i, 32)], &v[OUTPUT(i + (span), 32)],                                             \
                  2 * k >= (span) ? make_point(im, real_neg(re)) : make_point(re, im));                      \
    }

/* As twisted_fft32, with factors from LOAD_ROOTS. With a `size` of 4 to 16 it makes several interleaved
 * transforms, whose outputs follow one another with the transforms' numbers in reversed bits. */
INLINE void stored_ffts(point *v, const real *roots, int size)
{
    /* clang-format off */
    STORED_STAGE(v, roots, 1)
    STORED_STAGE(v, roots, 2)
    if (size > 4) STORED_STAGE(v, roots, 4)
    if (size > 8) STORED_STAGE(v, roots, 8)
    if (size > 16) STORED_STAGE(v, roots, 16)
    /* clang-format on */
}

/* Sets the bit of the round's template `which`. */
INLINE void mark(COMMON, GLOBAL uint32_t *bits, uint32_t which)
{
    uint32_t index = request->current[args.lane] + which;
    atomic_or(&bits[index / 32], 1u << index % 32);
}

INLINE void list_suspect(COMMON, GLOBAL struct channel_lists *lists, uint32_t place, uint32_t span,
                         uint32_t which)
{
    if (place < CHANNEL_SUSPECTS)
        lists->suspects[place] = 2 * PAIR_LIMIT * span + which;
    else
        mark(args, request, reply, reply->doubtful, which);
}
