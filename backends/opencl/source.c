#include "backends/opencl/source.h"

#include <string.h>

#include "backends/gpu/names.h"
#include "common/embed.h"

EMBED(portable_text, "backends/portable.h");
EMBED(orbit_text, "backends/orbit.h");
EMBED(interface_text, "backends/kernels/interface.h");
EMBED(language_text, "backends/kernels/language.cl");
EMBED(real_text, "backends/kernels/real.cl");
EMBED(fft_text, "backends/kernels/fft.cl");
EMBED(layout_text, "backends/kernels/layout.h");
EMBED(hits_text, "backends/kernels/hits.cl");
EMBED(resample_text, "backends/kernels/resample.cl");
EMBED(pad_text, "backends/kernels/pad.cl");
EMBED(columns_text, "backends/kernels/columns.cl");
EMBED(rows_text, "backends/kernels/rows.cl");
EMBED(sums_text, "backends/kernels/sums.cl");
EMBED(plain_text, "backends/kernels/plain.cl");
EMBED(setup_text, "backends/kernels/setup.cl");
EMBED(median_text, "backends/kernels/median.cl");
EMBED(trial_buffer_text, "backends/kernels/trial.h");
EMBED(trial_text, "backends/kernels/trial.cl");

/* Each program is compiled only when one of its kernels is needed. */
static char *own_text(const char *entry)
{
    static const char *const summing[] = {"pad", "order", "suspect", "examine", "unscramble", NULL};
    if (strcmp(entry, "resample") == 0)
        return g_strdup(resample_text);
    if (strcmp(entry, "columns") == 0)
        return g_strdup(columns_text);
    if (strcmp(entry, "rows") == 0)
        return g_strdup(rows_text);
    if (g_strv_contains(summing, entry))
        return g_strconcat(pad_text, sums_text, NULL);
    if (g_str_has_prefix(entry, "plain_"))
        return g_strdup(plain_text);
    return g_strconcat(setup_text, median_text, trial_buffer_text, trial_text, NULL);
}

char *source_of_kernel(const char *name)
{
    struct kernel_name parsed = names_parse_kernel(name);
    g_autofree char *variant = g_strdup_printf(
        "#define SCREEN %u\n#define VARIANT_A %u\n#define VARIANT_B %u\n", parsed.screen, parsed.a, parsed.b);
    g_autofree char *own = own_text(parsed.entry);
    return g_strconcat(variant, portable_text, orbit_text, interface_text, language_text, real_text, fft_text,
                       layout_text, hits_text, own, NULL);
}
