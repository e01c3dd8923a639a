#include "client/sampler/fdinfo.h"

#include <glib.h>

/* amdgpu's, i915's and xe's names. */
static const struct {
    const char *name;
    int class;
} engines[] = {
    {"gfx", FDINFO_RENDER},      {"render", FDINFO_RENDER}, {"rcs", FDINFO_RENDER},
    {"compute", FDINFO_COMPUTE}, {"ccs", FDINFO_COMPUTE},
};

/* The class of the engine that follows the prefix, or -1. */
static int class_after(const char *key, const char *prefix)
{
    for (size_t i = 0; g_str_has_prefix(key, prefix) && i < G_N_ELEMENTS(engines); i++)
        if (g_str_equal(key + strlen(prefix), engines[i].name))
            return engines[i].class;
    return -1;
}

static double bytes(double number, const char *unit)
{
    return number * (g_str_equal(unit, "KiB") ? 0x1p10 : g_str_equal(unit, "MiB") ? 0x1p20 : 1);
}

static void take_pair(const char *key, char *value, struct fdinfo *info, double *capacity)
{
    if (g_str_equal(key, "drm-pdev"))
        g_strlcpy(info->pci, value, sizeof info->pci);
    if (!g_ascii_isdigit(*value))
        return;
    if (g_str_equal(key, "drm-client-id"))
        g_strlcpy(info->client, value, sizeof info->client);
    char *unit;
    double number = (double)g_ascii_strtoull(value, &unit, 10);
    g_strchug(unit);
    int timed = class_after(key, "drm-engine-"), counted = class_after(key, "drm-cycles-");
    int grouped = class_after(key, "drm-engine-capacity-");
    if (timed >= 0 && g_str_equal(unit, "ns"))
        info->busy[timed] = number * 1e-9;
    else if (counted >= 0)
        info->busy[counted] = number;
    else if (grouped >= 0)
        capacity[grouped] = MAX(number, 1);
    else if (class_after(key, "drm-total-cycles-") >= 0)
        info->total_cycles = MAX(info->total_cycles, number);
    else if (g_str_equal(key, "drm-memory-vram") || g_str_has_prefix(key, "drm-resident-vram") ||
             g_str_has_prefix(key, "drm-resident-local"))
        info->memory_bytes = MAX(info->memory_bytes, bytes(number, unit)); /* amdgpu has two names for it */
}

bool fdinfo_parse(const char *text, struct fdinfo *info)
{
    *info = (struct fdinfo){0};
    double capacity[FDINFO_CLASSES] = {1, 1};
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line; line++) {
        char *colon = strchr(*line, ':');
        if (!colon)
            continue;
        *colon = '\0';
        take_pair(*line, g_strstrip(colon + 1), info, capacity);
    }
    for (int class = 0; class < FDINFO_CLASSES; class ++)
        info->busy[class] /= capacity[class];
    return info->pci[0] && info->client[0];
}
