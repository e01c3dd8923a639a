#include "backends/opencl/source.h"

#include <string.h>

#include "backends/gpu/names.h"
#include "common/embed.h"

/* Every file, and the programs that it is part of; those of NULL are part of all. Files are joined in this
 * order. A program is compiled only when one of its kernels is needed. */
#define KERNEL_FILES(ROW)                                                                                    \
    ROW(portable_text, "backends/portable.h", NULL)                                                          \
    ROW(orbit_text, "backends/orbit.h", NULL)                                                                \
    ROW(interface_text, "backends/kernels/interface.h", NULL)                                                \
    ROW(language_text, "backends/kernels/language.cl", NULL)                                                 \
    ROW(real_text, "backends/kernels/real.cl", NULL)                                                         \
    ROW(fft_text, "backends/kernels/fft.cl", NULL)                                                           \
    ROW(layout_text, "backends/kernels/layout.h", NULL)                                                      \
    ROW(hits_text, "backends/kernels/hits.cl", NULL)                                                         \
    ROW(shift_text, "backends/kernels/shift.cl", NULL)                                                       \
    ROW(bounds_text, "backends/kernels/bounds.cl", NULL)                                                     \
    ROW(resample_text, "backends/kernels/resample.cl", "resample")                                           \
    ROW(columns_text, "backends/kernels/columns.cl", "columns")                                              \
    ROW(rows_text, "backends/kernels/rows.cl", "rows")                                                       \
    ROW(pad_text, "backends/kernels/pad.cl", "sums")                                                         \
    ROW(sums_text, "backends/kernels/sums.cl", "sums")                                                       \
    ROW(channels_text, "backends/kernels/channels.h", "locate split zoom bytes")                             \
    ROW(halves_text, "backends/kernels/halves.cl", "split zoom bytes")                                       \
    ROW(locate_text, "backends/kernels/locate.cl", "locate")                                                 \
    ROW(split_text, "backends/kernels/split.cl", "split")                                                    \
    ROW(zoom_text, "backends/kernels/zoom.cl", "zoom")                                                       \
    ROW(byte_sums_text, "backends/kernels/byte_sums.cl", "bytes")                                            \
    ROW(plain_text, "backends/kernels/plain.cl", "plain")                                                    \
    ROW(setup_text, "backends/kernels/setup.cl", "setup")                                                    \
    ROW(median_text, "backends/kernels/median.cl", "setup")                                                  \
    ROW(trial_buffer_text, "backends/kernels/trial.h", "setup")                                              \
    ROW(trial_text, "backends/kernels/trial.cl", "setup")

#define EMBED_ROW(text, path, program) EMBED(text, path);
KERNEL_FILES(EMBED_ROW)

#define TABLE_ROW(text, path, program) {text, program},
static const struct {
    const char *text, *program;
} files[] = {KERNEL_FILES(TABLE_ROW)};

static const char *program_defining(const char *entry)
{
    g_autofree char *definition = g_strdup_printf("\nKERNEL(%s,", entry);
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
        if (strstr(files[i].text, definition))
            return files[i].program;
    return NULL;
}

char *source_of_kernel(const char *name)
{
    struct kernel_name parsed = names_parse_kernel(name);
    const char *program = program_defining(parsed.entry);
    if (!program)
        return NULL;
    GString *text = g_string_new(NULL);
    g_string_printf(text, "#define SCREEN %u\n#define VARIANT_A %u\n#define VARIANT_B %u\n", parsed.screen,
                    parsed.a, parsed.b);
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
        if (!files[i].program || strstr(files[i].program, program))
            g_string_append(text, files[i].text);
    return g_string_free(text, FALSE);
}
