/* The number type of the fused transform. A `real` is 32 bits: a float, or under SCREEN two halves that
 * belong to two templates. Both take the same code and the same places in memory. */

#if !SCREEN
typedef float real;
#define real_bits as_uint
#define real_of_bits as_float
#define real_of(x) (x)
#define real_of_two(first, second) (first)
#define real_fma mad
#define real_add(a, b) ((a) + (b))
#define real_sub(a, b) ((a) - (b))
#define real_mul(a, b) ((a) * (b))
#define real_neg(a) (-(a))
#define real_part(a, which) (a)
#define TEMPLATES_IN_REAL 1

#else
typedef uint32_t real;
#define real_bits(a) (a)
#define real_of_bits(a) (a)
#define real_of(x) real_of_two(x, x)
#define TEMPLATES_IN_REAL 2

#if defined(HAVE_PTX)
#define REAL_OPERATION(name, instruction)                                                                    \
    INLINE real name(real a, real b)                                                                         \
    {                                                                                                        \
        real result;                                                                                         \
        asm(instruction " %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b));                                     \
        return result;                                                                                       \
    }
REAL_OPERATION(real_add, "add.f16x2")
REAL_OPERATION(real_sub, "sub.f16x2")
REAL_OPERATION(real_mul, "mul.f16x2")

INLINE real real_fma(real a, real b, real c)
{
    real result;
    asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
    return result;
}

INLINE real real_neg(real a)
{
    real result;
    asm("neg.f16x2 %0, %1;" : "=r"(result) : "r"(a));
    return result;
}

INLINE real real_of_two(float first, float second)
{
    real result;
    asm("{ .reg .f16 a, b; cvt.rn.f16.f32 a, %1; cvt.rn.f16.f32 b, %2; mov.b32 %0, {a, b}; }"
        : "=r"(result)
        : "f"(first), "f"(second));
    return result;
}

INLINE float real_part(real a, uint32_t which)
{
    float result;
    asm("{ .reg .f16 a, b; mov.b32 {a, b}, %1; cvt.f32.f16 %0, a; }" : "=f"(result) : "r"(a >> 16 * which));
    return result;
}

#else
/* One half at a time, since Mesa compiles several times slower if a word is read as two halves. PoCL would
 * take minutes to compile this form. */
#ifndef POCL_DEVICE_ADDRESS_BITS
INLINE float2 real_widen(real a)
{
    uint16_t first = (uint16_t)a, second = (uint16_t)(a >> 16);
    return (float2)(vload_half(0, (const half *)&first), vload_half(0, (const half *)&second));
}

INLINE real real_narrow(float2 wide)
{
    uint16_t first, second;
    vstore_half_rte(wide.x, 0, (half *)&first);
    vstore_half_rte(wide.y, 0, (half *)&second);
    return first | (real)second << 16;
}
#else
INLINE float2 real_widen(real a)
{
    return vload_half2(0, (const half *)&a);
}

INLINE real real_narrow(float2 wide)
{
    real result;
    vstore_half2_rte(wide, 0, (half *)&result);
    return result;
}
#endif

#define real_of_two(first, second) real_narrow((float2)(first, second))
#define real_part(a, which) real_widen((a) >> 16 * (which)).x
#ifdef cl_khr_fp16
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define real_fma(a, b, c) as_uint(fma(as_half2(a), as_half2(b), as_half2(c)))
#define real_add(a, b) as_uint(as_half2(a) + as_half2(b))
#define real_sub(a, b) as_uint(as_half2(a) - as_half2(b))
#define real_mul(a, b) as_uint(as_half2(a) * as_half2(b))
#define real_neg(a) as_uint(-as_half2(a))
#else /* the same roundings through float: no faster, but any device can check the screen */
#define real_fma(a, b, c) real_narrow(mad(real_widen(a), real_widen(b), real_widen(c)))
#define real_add(a, b) real_narrow(real_widen(a) + real_widen(b))
#define real_sub(a, b) real_narrow(real_widen(a) - real_widen(b))
#define real_mul(a, b) real_narrow(real_widen(a) * real_widen(b))
#define real_neg(a) ((a) ^ 0x80008000u)
#endif
#endif
#endif

/* The larger of two powers, as bits. Powers are not negative, so they order as integers, with NaN on top. */
INLINE uint32_t larger_power(uint32_t a, uint32_t b)
{
#if SCREEN && __CUDA_ARCH__ >= 800
    uint32_t result;
    asm("max.NaN.f16x2 %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b));
    return result;
#elif SCREEN
    return (max(a, b) & 0xffff0000u) | max(a & 0xffffu, b & 0xffffu);
#else
    return max(a, b);
#endif
}

/* A peak is an upper bound of a few powers, in 16 bits a template: a half, or a float's upper bits. */
#if SCREEN
typedef uint32_t peak;
#define peak_of_power(bits) (bits)
#define peak_value(bound, which) real_part(bound, which)
#else
typedef uint16_t peak;
#define peak_of_power(bits) ((peak)(((bits) + 0xffffu) >> 16))
#define peak_value(bound, which) as_float((uint32_t)(bound) << 16)
#endif
