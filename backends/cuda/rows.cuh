/* The row pass for one fold: with the power as its output, and in float32 also with the spectrum. */
#undef VARIANT_B
#define VARIANT_B 0
#include "backends/kernels/rows.cl"
#if !SCREEN
#undef VARIANT_B
#define VARIANT_B 1
#include "backends/kernels/rows.cl"
#endif
