/* The column pass for one radix, with each count of residues that both radices use. */
#undef VARIANT_B
#define VARIANT_B 2
#include "backends/kernels/columns.cl"
#undef VARIANT_B
#define VARIANT_B 3
#include "backends/kernels/columns.cl"
#undef VARIANT_B
#define VARIANT_B 4
#include "backends/kernels/columns.cl"
#undef VARIANT_B
#define VARIANT_B 6
#include "backends/kernels/columns.cl"
