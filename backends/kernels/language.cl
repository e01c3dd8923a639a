/* The words in which CUDA and OpenCL C kernels differ, and what every kernel starts with. */

#if defined(__CUDACC__)
#define KERNEL(name, threads, blocks)                                                                        \
    extern "C" __global__ void __launch_bounds__(threads, blocks) NAMED(name)
#define SHARED __shared__ __align__(16)
#define LOCAL
#define RESTRICT __restrict__
#define THREAD threadIdx.x
#define BLOCK_X blockIdx.x
#define BLOCK_Y blockIdx.y
#define BLOCK_Z blockIdx.z
#define BLOCKS_X gridDim.x
#define BLOCKS_Y gridDim.y
#define BARRIER() __syncthreads()
#define atomic_add atomicAdd
#define atomic_max atomicMax
#define atomic_or atomicOr
#define popcount __popc
#define as_float __uint_as_float
#define as_uint __float_as_uint
#define HAVE_PTX 1
#else
#define KERNEL(name, threads, blocks)                                                                        \
    __kernel __attribute__((reqd_work_group_size(threads, 1, 1))) void NAMED(name)
#define SHARED __local __attribute__((aligned(16)))
#define LOCAL __local
#define RESTRICT restrict
#define THREAD ((uint)get_local_id(0))
#define BLOCK_X ((uint)get_group_id(0))
#define BLOCK_Y ((uint)get_group_id(1))
#define BLOCK_Z ((uint)get_group_id(2))
#define BLOCKS_X ((uint)get_num_groups(0))
#define BLOCKS_Y ((uint)get_num_groups(1))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define make_uint2(x, y) ((uint2)(x, y))
#define make_uint4(x, y, z, w) ((uint4)(x, y, z, w))
#define make_float2(x, y) ((float2)(x, y))
#define fmaf fma
#define fminf fmin
#define fmaxf fmax
#define ceilf ceil
#define rintf rint
#define sqrtf sqrt
#ifdef __NV_CL_C_VERSION
#define HAVE_PTX 1
#endif
#endif

/* mad(a, b, c) is a * b + c, rounded once or twice as the device prefers. OpenCL's fma must round once, which
 * Mesa does in software for some devices, and then is slow to compile and to run. NVIDIA always fuses. */
#ifdef HAVE_PTX
#undef mad
#define mad fmaf
#endif

/* These mark a line as first to leave the cache. The screen's smaller buffers do better without. */
#if defined(__CUDACC__) && !SCREEN
#define load_once __ldcs
#define store_once __stcs
#else
#define load_once(from) (*(from))
#define store_once(to, value) (*(to) = (value))
#endif

/* NO_STAMPS is for measuring what the stamps cost. */
#if defined(HAVE_PTX) && !defined(NO_STAMPS)
#define HAVE_CLOCK 1
#endif

#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")
/* Intel's compiler may ignore UNROLL for a long loop, and then keeps the loop's array in memory. */
#define FOUR_TIMES(STEP, from) STEP(from) STEP((from) + 1) STEP((from) + 2) STEP((from) + 3)
#define SIXTEEN_TIMES(STEP, from)                                                                            \
    FOUR_TIMES(STEP, from)                                                                                   \
    FOUR_TIMES(STEP, (from) + 4) FOUR_TIMES(STEP, (from) + 8) FOUR_TIMES(STEP, (from) + 12)
#define NAMED(name) NAMED_WITH(name, SCREEN, VARIANT_A, VARIANT_B)
#define NAMED_WITH(name, screen, a, b) NAMED_PASTED(name, screen, a, b)
#define NAMED_PASTED(name, screen, a, b) name##_##screen##_##a##_##b
#define COMMON const struct arguments args, GLOBAL struct request *request, GLOBAL struct reply *reply
#define GLOBAL_THREAD (BLOCK_X * THREADS + THREAD)

INLINE uint32_t device_clock(void)
{
    uint32_t nanoseconds = 0;
#ifdef HAVE_CLOCK
    asm volatile("mov.u32 %0, %%globaltimer_lo;" : "=r"(nanoseconds));
#endif
    return nanoseconds;
}

/* Blocks start every few microseconds for as long as the device works for us, so a gap in these stamps is
 * time that went to another process. It is one store, which nothing waits for. */
INLINE void stamp(GLOBAL struct reply *reply)
{
#ifdef HAVE_CLOCK
    if (THREAD == 0 && BLOCK_X % 4 == 0) {
        uint32_t now = device_clock();
        reply->stamps[(now >> STAMP_SHIFT) % STAMP_LIMIT] = now;
    }
#endif
}

/* The sum of one value from each of THREADS threads, in a fixed order. `scratch` holds THREADS + 16. */
INLINE float block_sum(float value, LOCAL float *scratch)
{
    scratch[THREAD] = value;
    BARRIER();
    if (THREAD < 16) {
        float part = 0;
        UNROLL for (int i = 0; i < THREADS; i += 16) part += scratch[i + THREAD];
        scratch[THREADS + THREAD] = part;
    }
    BARRIER();
    float sum = 0;
    UNROLL for (int i = 0; i < 16; i++) sum += scratch[THREADS + i];
    return sum;
}

INLINE float array_sum(GLOBAL const float *values, uint32_t count, LOCAL float *scratch)
{
    float part = 0;
    for (uint32_t i = THREAD; i < count; i += THREADS)
        part += values[i];
    return block_sum(part, scratch);
}
