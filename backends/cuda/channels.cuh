/* The filter bank's kernels, in the variants that backends/gpu/shape.c chooses from. */
#include "backends/kernels/channels.h"
#include "backends/kernels/halves.cl"

#undef VARIANT_A
#undef VARIANT_B
#define VARIANT_A 0
#define VARIANT_B 0
#include "backends/kernels/byte_sums.cl"
#include "backends/kernels/locate.cl"
#undef VARIANT_A
#define VARIANT_A 1
#include "backends/kernels/locate.cl"

#undef VARIANT_A
#define VARIANT_A 512
#include "backends/kernels/split.cl"
#undef VARIANT_A
#define VARIANT_A 1024
#include "backends/kernels/split.cl"
#undef VARIANT_A
#define VARIANT_A 2048
#include "backends/kernels/split.cl"
#undef VARIANT_A
#define VARIANT_A 4096
#include "backends/kernels/split.cl"
#undef VARIANT_A
#define VARIANT_A 8192
#include "backends/kernels/split.cl"
#undef VARIANT_A
#define VARIANT_A 16384
#include "backends/kernels/split.cl"

#undef VARIANT_B
#define VARIANT_B NARROW_SLOTS
#undef VARIANT_A
#define VARIANT_A 1024
#include "backends/kernels/zoom.cl"
#undef VARIANT_A
#define VARIANT_A 2048
#include "backends/kernels/zoom.cl"
#undef VARIANT_A
#define VARIANT_A 4096
#include "backends/kernels/zoom.cl"
#undef VARIANT_A
#define VARIANT_A 3072
#include "backends/kernels/zoom.cl"
#undef VARIANT_B
#define VARIANT_B NARROW_SEGMENTS
#include "backends/kernels/zoom.cl"
#undef VARIANT_B
#define VARIANT_B WIDE_SLOTS
#include "backends/kernels/zoom.cl"
#undef VARIANT_B
#define VARIANT_B SLOT_LIMIT
#undef VARIANT_A
#define VARIANT_A 1536
#include "backends/kernels/zoom.cl"
