#include "common/progress.h"

#include <glib.h>
#include <math.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "common/clock.h"

#define BAR_WIDTH 40
#define TEXT_WIDTH 26

static void append_time_left(GString *line, struct progress *progress, double fraction)
{
    double now = clock_now();
    if (progress->first_fraction == 0) {
        progress->first_fraction = fraction;
        progress->first_time = now;
    } else if (fraction > progress->first_fraction) {
        double pace = (now - progress->first_time) / (fraction - progress->first_fraction);
        unsigned left = (unsigned)fmin(ceil(pace * (1 - fraction)), 1e7);
        g_string_append_printf(line, "  %u:%02u:%02u left", left / 3600, left / 60 % 60, left % 60);
    }
}

void progress_draw(struct progress *progress, double fraction, const char *label)
{
    if (!isatty(STDERR_FILENO))
        return;
    struct winsize size = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    g_autofree char *tail = label ? g_strconcat("  ", label, NULL) : g_strdup("");
    int room = size.ws_col - TEXT_WIDTH - (int)strlen(tail) - 2;
    int width = size.ws_col ? CLAMP(room, 1, BAR_WIDTH) : BAR_WIDTH;
    g_autoptr(GString) line = g_string_new("\r[");
    for (int i = 0; i < width; i++)
        g_string_append_c(line, i < (int)(fraction * width) ? '#' : '-');
    g_string_append_printf(line, "] %5.1f%%%s", 100 * fraction, tail);
    append_time_left(line, progress, fraction);
    fprintf(stderr, "%s\033[K", line->str);
    progress->drawn = true;
}

void progress_erase(struct progress *progress)
{
    if (progress->drawn)
        fputs("\r\033[K", stderr);
    progress->drawn = false;
}
