/* The search as a command-line tool. */
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"
#include "workunits/program/bundle.h"
#include "workunits/program/stop.h"

#define EXIT_STOPPED 8
#define BAR_WIDTH 40
#define BAR_TEXT_WIDTH 28

struct terminal {
    struct face face;
    double checkpoint_s, checkpointed_at;
    bool has_bar, drawn;
    double first_fraction, first_time; /* the earliest progress seen, from which the rest is estimated */
};

static void append_time_left(GString *line, struct terminal *terminal, double fraction)
{
    double now = clock_now();
    if (terminal->first_fraction == 0) {
        terminal->first_fraction = fraction;
        terminal->first_time = now;
    } else if (fraction > terminal->first_fraction) {
        double pace = (now - terminal->first_time) / (fraction - terminal->first_fraction);
        unsigned left = (unsigned)fmin(ceil(pace * (1 - fraction)), 1e7);
        g_string_append_printf(line, "  %u:%02u:%02u left", left / 3600, left / 60 % 60, left % 60);
    }
}

static enum face_request draw_bar(struct face *face, double fraction)
{
    struct terminal *terminal = (struct terminal *)face;
    if (!terminal->has_bar)
        return FACE_GO_ON;
    struct winsize size = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    int width = size.ws_col ? CLAMP(size.ws_col - BAR_TEXT_WIDTH, 1, BAR_WIDTH) : BAR_WIDTH;
    g_autoptr(GString) line = g_string_new("\r[");
    for (int i = 0; i < width; i++)
        g_string_append_c(line, i < (int)(fraction * width) ? '#' : '-');
    g_string_append_printf(line, "] %5.1f%%", 100 * fraction);
    append_time_left(line, terminal, fraction);
    fprintf(stderr, "%s\033[K", line->str);
    terminal->drawn = true;
    return FACE_GO_ON;
}

static void erase_bar(struct face *face)
{
    struct terminal *terminal = (struct terminal *)face;
    if (terminal->drawn)
        fputs("\r\033[K", stderr);
    terminal->drawn = false;
}

static bool wants_checkpoint(struct face *face)
{
    struct terminal *terminal = (struct terminal *)face;
    return clock_now() - terminal->checkpointed_at >= terminal->checkpoint_s;
}

static void checkpointed(struct face *face)
{
    ((struct terminal *)face)->checkpointed_at = clock_now();
}

int terminal_main(struct options *options, char *const *argv)
{
    struct terminal terminal = {.face = {draw_bar, wants_checkpoint, checkpointed, erase_bar},
                                .checkpoint_s = options->checkpoint_s,
                                .checkpointed_at = clock_now(),
                                .has_bar = isatty(STDERR_FILENO)};
    stop_install(EXIT_STOPPED);
    g_autoptr(GError) error = NULL;
    switch (bundle_run(options, argv, &terminal.face, &error)) {
    case BUNDLE_DONE:
        return 0;
    case BUNDLE_STOPPED:
        log_info("stopped; %s", options->checkpoint ? "the same command goes on from the checkpoint"
                                                    : "with -c FILE, a stopped search can go on later");
        return EXIT_STOPPED;
    default:
        log_error("%s", error->message);
        return bundle_exit_code(options, error);
    }
}
