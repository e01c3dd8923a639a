/* The kernels of backends/kernels in every variant. Built twice: with SCREEN 0 and with SCREEN 1. */

/* clang-format off */
#if !SCREEN || __CUDA_ARCH__ >= 700
#include "backends/kernels/interface.h"
#include "backends/kernels/language.cl"
#include "backends/kernels/real.cl"
#include "backends/kernels/fft.cl"
#include "backends/kernels/layout.h"
#include "backends/kernels/hits.cl"
#include "backends/kernels/shift.cl"
#include "backends/kernels/bounds.cl"

#define VARIANT_A 0
#define VARIANT_B 0
#include "backends/kernels/pad.cl"
#include "backends/kernels/resample.cl"
#include "backends/kernels/sums.cl"
#if !SCREEN
#include "backends/kernels/median.cl"
#include "backends/kernels/plain.cl"
#include "backends/kernels/setup.cl"
#include "backends/kernels/trial.h"
#include "backends/kernels/trial.cl"
#endif

#undef VARIANT_A
#define VARIANT_A 1
#include "backends/kernels/resample.cl"
#include "backends/cuda/rows.cuh"
#undef VARIANT_A
#define VARIANT_A 2
#include "backends/cuda/rows.cuh"

#undef VARIANT_A
#define VARIANT_A 16
#include "backends/cuda/columns.cuh"
#undef VARIANT_A
#define VARIANT_A 32
#include "backends/cuda/columns.cuh"
#undef VARIANT_B
#define VARIANT_B 8
#include "backends/kernels/columns.cl"

#if SCREEN
#include "backends/cuda/channels.cuh"
#endif
#endif
