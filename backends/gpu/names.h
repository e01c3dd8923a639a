/* Names that both APIs must spell alike. */
#pragma once

#include "backends/backend.h"

struct kernel_name {
    char entry[32];
    uint32_t screen, a, b;
};

/* Splits a kernel's full name, ENTRY_SCREEN_A_B. */
struct kernel_name names_parse_kernel(const char *name);

/* Sets info->uuid from 16 bytes, unless they are all zero. */
void names_set_uuid(struct device_info *info, const uint8_t *bytes);
