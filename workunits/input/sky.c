#include "workunits/input/sky.h"

#include <glib.h>
#include <math.h>

double sky_parse(const char *text)
{
    g_auto(GStrv) parts = g_strsplit(text, ":", 3);
    double packed = 0;
    for (unsigned i = 0; parts[i]; i++)
        packed += fabs(g_ascii_strtod(parts[i], NULL)) * pow(100, 2.0 - i);
    return text[0] == '-' ? -packed : packed;
}

char *sky_format(double packed)
{
    double size = fabs(packed) < 1e7 ? fabs(packed) : 0;
    return g_strdup_printf("%s%02d:%02d:%07.4f", packed < 0 ? "-" : "", (int)(size / 10000),
                           (int)(size / 100) % 100, fmin(fmod(size, 100), 59.9999));
}
