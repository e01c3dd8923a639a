#include "backends/gpu/names.h"

#include <stdlib.h>
#include <string.h>

struct kernel_name names_parse_kernel(const char *name)
{
    struct kernel_name parsed = {0};
    size_t length = strcspn(name, "01");
    g_strlcpy(parsed.entry, name, MIN(length, sizeof parsed.entry));
    char *next = NULL;
    parsed.screen = (uint32_t)strtoul(name + length, &next, 10);
    parsed.a = (uint32_t)strtoul(next + 1, &next, 10);
    parsed.b = (uint32_t)strtoul(next + 1, &next, 10);
    return parsed;
}

void names_set_uuid(struct device_info *info, const uint8_t *bytes)
{
    static const uint8_t none[16];
    if (memcmp(bytes, none, sizeof none) == 0)
        return;
    g_autoptr(GString) text = g_string_new("GPU");
    for (size_t i = 0; i < sizeof none; i++)
        g_string_append_printf(text, "%s%02x", i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-" : "",
                               bytes[i]);
    g_strlcpy(info->uuid, text->str, sizeof info->uuid);
}
