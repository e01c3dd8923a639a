/* One /proc/PID/fdinfo file of a DRM device, in the format of the kernel's "DRM client usage stats". */
#pragma once

#include <stdbool.h>

/* A class of engines that runs kernels or shaders. Copying and video engines are left out. */
enum { FDINFO_RENDER, FDINFO_COMPUTE, FDINFO_CLASSES };

struct fdinfo {
    char pci[16];
    char client[24];
    double busy[FDINFO_CLASSES]; /* seconds, or cycles if total_cycles > 0; divided by the class's capacity */
    double total_cycles;         /* xe's free-running clock, or 0 */
    double memory_bytes;         /* of the card's own memory */
};

/* False unless the text names a client and its card. */
bool fdinfo_parse(const char *text, struct fdinfo *info);
