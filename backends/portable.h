/* The few words in which C, CUDA and OpenCL C differ, for arithmetic that all three compile. */
#ifndef PULSARD_PORTABLE_H
#define PULSARD_PORTABLE_H

#if defined(__OPENCL_VERSION__)
#pragma OPENCL FP_CONTRACT OFF
typedef ushort uint16_t;
typedef int int32_t;
typedef uint uint32_t;
typedef long int64_t;
typedef ulong uint64_t;
#define INLINE static inline __attribute__((always_inline))
#define GLOBAL __global
#define floorf floor
#define fabsf fabs
#define UNFUSED_PRODUCT(a, b) ((a) * (b))
#define HIGH_PRODUCT(a, b) mul_hi((long)(a), (long)(b))

#elif defined(__CUDACC__)
#include <stdint.h>
#define INLINE static __device__ __forceinline__
#define GLOBAL
#define UNFUSED_PRODUCT(a, b) __fmul_rn(a, b)
#define HIGH_PRODUCT(a, b) __mul64hi(a, b)

#else /* C, built with -ffp-contract=off */
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#define INLINE static inline
#define GLOBAL
#define UNFUSED_PRODUCT(a, b) ((a) * (b))
#define HIGH_PRODUCT(a, b) ((int64_t)(((__int128)(a) * (b)) >> 64))
#endif

#endif
