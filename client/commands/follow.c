#include "client/commands/follow.h"

#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "client/base/values.h"
#include "client/commands/call.h"
#include "client/commands/output.h"
#include "common/error.h"
#include "common/log.h"

#define INTERVAL_MS 1000
#define TIMELINE_S 120
#define RECENT_TASKS 5
#define WAITING_TASKS 3
#define BAR_WIDTH 16

/* The alternate screen, with no cursor and no wrapping. */
#define ENTER_SCREEN "\033[?1049h\033[?25l\033[?7l"
#define LEAVE_SCREEN "\033[?7h\033[?25h\033[?1049l"

struct frame {
    GPtrArray *lines;
    int width;
    bool compact; /* one line for a card's whole timeline */
    const json_t *status, *timeline, *recent;
};

static G_GNUC_PRINTF(2, 3) void add_line(struct frame *frame, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *raw = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_ptr_array_add(frame->lines, log_printable(raw));
}

/* A task has one letter, on the timelines and in the list. */
static char letter_of(const json_t *task)
{
    return (char)('a' + llabs(json_integer_value(json_object_get(task, "id"))) % 26);
}

static char *blank_row(int width)
{
    return g_strnfill(width, ' ');
}

/* Each stay takes the first row that is free. In a single row, "+" marks a shared card. */
static GPtrArray *draw_stays(const struct frame *frame, const json_t *stays, int width)
{
    GPtrArray *rows = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(rows, blank_row(width));
    double now = values_get_real(frame->timeline, "now"), from = now - TIMELINE_S;
    for (size_t i = 0; i < json_array_size(stays); i++) {
        const json_t *stay = json_array_get(stays, i);
        double end = values_get_real(stay, "end") > 0 ? values_get_real(stay, "end") : now;
        int first = (int)CLAMP(round((values_get_real(stay, "start") - from) / TIMELINE_S * width), 0, width);
        int last = (int)CLAMP(round((end - from) / TIMELINE_S * width), 0, width);
        unsigned row = 0;
        while (!frame->compact && first < last && ((char *)rows->pdata[row])[first] != ' ')
            if (++row == rows->len)
                g_ptr_array_add(rows, blank_row(width));
        for (char *cell = (char *)rows->pdata[row] + first; first < last; first++, cell++)
            *cell = *cell == ' ' ? letter_of(stay) : '+';
    }
    return rows;
}

static void append_reading(GString *text, const json_t *sensors, const char *key, double scale,
                           const char *unit)
{
    if (json_is_number(json_object_get(sensors, key)))
        g_string_append_printf(text, ", %.0f %s", scale * values_get_real(sensors, key), unit);
}

static char *describe_card(const json_t *device)
{
    const char *idle = values_get_text(device, "idle_reason", NULL);
    const json_t *sensors = json_object_get(device, "sensors"),
                 *backends = json_object_get(device, "backends");
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%s: %s", values_get_text(device, "name", ""),
                    values_get_text(device, "backend", "not used"));
    append_reading(text, sensors, "utilization", 100, "% load");
    append_reading(text, sensors, "temperature_c", 1, "C");
    append_reading(text, sensors, "power_w", 1, "W");
    if (idle)
        g_string_append_printf(text, "; idle: %s", idle);
    for (size_t i = 0; i < json_array_size(backends); i++) {
        const json_t *backend = json_array_get(backends, i);
        if (values_get_text(backend, "refusal", NULL))
            g_string_append_printf(text, "; %s refused: %s", values_get_text(backend, "backend", ""),
                                   values_get_text(backend, "refusal", ""));
    }
    return g_string_free(text, FALSE);
}

static void draw_cards(struct frame *frame)
{
    const json_t *devices = json_object_get(frame->status, "devices");
    add_line(frame, "CARDS, and their tasks in the last %d s", TIMELINE_S);
    for (size_t i = 0; i < json_array_size(devices); i++) {
        const json_t *device = json_array_get(devices, i);
        const json_t *stays =
            json_object_get(json_object_get(frame->timeline, "devices"), values_get_text(device, "id", ""));
        g_autofree char *text = describe_card(device);
        g_autoptr(GPtrArray) rows =
            draw_stays(frame, stays, frame->compact ? frame->width / 4 : frame->width - 5);
        if (frame->compact)
            add_line(frame, "%2zu |%s| %s", i, (char *)rows->pdata[0], text);
        else
            add_line(frame, "%2zu %s", i, text);
        for (unsigned row = 0; !frame->compact && row < rows->len; row++)
            add_line(frame, "   |%s|", (char *)rows->pdata[row]);
    }
    if (!json_array_size(devices))
        add_line(frame, "   none has been found");
}

static void draw_projects(struct frame *frame)
{
    const json_t *projects = json_object_get(frame->status, "projects");
    add_line(frame, "PROJECTS");
    for (size_t i = 0; i < json_array_size(projects); i++) {
        const json_t *project = json_array_get(projects, i), *counts = json_object_get(project, "counts");
        g_autoptr(GString) text = g_string_new(NULL);
        g_string_printf(text, "%.0f running, %.0f waiting", values_get_real(counts, "running"),
                        values_get_real(counts, "fetching") + values_get_real(counts, "ready") +
                            values_get_real(counts, "prepared"));
        append_reading(text, project, "user_credit", 1, "credit");
        if (json_array_size(json_object_get(project, "transfers")))
            g_string_append(text, ", transferring");
        const char *note = values_get_text(project, "note", "");
        add_line(frame, "   %s: %s%s%s", values_get_text(project, "name", ""), text->str, *note ? "; " : "",
                 note);
    }
}

static void append_seconds(GString *text, const json_t *task, const char *key)
{
    if (json_is_number(json_object_get(task, key)) && values_get_real(task, "elapsed_s") > 0)
        g_string_append_printf(text, " %7.1f", values_get_real(task, key));
    else
        g_string_append_printf(text, " %7s", "-");
}

static void draw_task(struct frame *frame, const json_t *task)
{
    double elapsed_s = values_get_real(task, "elapsed_s"), gpu_s = values_get_real(task, "gpu_s");
    bool measured = json_is_number(json_object_get(task, "gpu_s"));
    g_autoptr(GString) text = g_string_new("[");
    for (int i = 0; i < BAR_WIDTH; i++) {
        double at = (i + 0.5) / BAR_WIDTH * elapsed_s;
        char mark = at < gpu_s ? '#' : at < gpu_s + values_get_real(task, "wait_s") ? '-' : '.';
        g_string_append_c(text, elapsed_s <= 0 ? ' ' : measured ? mark : '?');
    }
    g_string_append_c(text, ']');
    append_seconds(text, task, "gpu_s");
    append_seconds(text, task, "wait_s");
    append_seconds(text, task, "elapsed_s");
    g_string_append_printf(text, " %s", values_get_text(task, "task", ""));
    const json_t *best = json_object_get(task, "best");
    if (json_is_object(best))
        g_string_append_printf(text, ", best %.3f Hz (%.1f)", values_get_real(best, "frequency_hz"),
                               values_get_real(best, "significance"));
    else if (values_get_text(task, "error", NULL))
        g_string_append_printf(text, ": %s", values_get_text(task, "error", ""));
    add_line(frame, " %c %-9s %3.0f%% %s", letter_of(task), output_task_state(task),
             100 * values_get_real(task, "fraction"), text->str);
}

static bool is_waiting(const json_t *task)
{
    return g_strv_contains((const char *const[]){"ready", "prepared", NULL},
                           values_get_text(task, "state", ""));
}

static void draw_tasks(struct frame *frame)
{
    const json_t *live = json_object_get(frame->status, "tasks"),
                 *ended = json_object_get(frame->recent, "records");
    add_line(frame, "%-36s %7s %7s %7s", "TASKS              # GPU, - waiting", "GPU s", "WAIT s", "ELAPSED");
    for (size_t i = 0; i < json_array_size(live); i++)
        if (!is_waiting(json_array_get(live, i)))
            draw_task(frame, json_array_get(live, i));
    for (size_t i = 0, shown = 0; i < json_array_size(live); i++)
        if (is_waiting(json_array_get(live, i)) && shown++ < WAITING_TASKS)
            draw_task(frame, json_array_get(live, i));
    for (size_t i = 0; i < json_array_size(ended); i++)
        draw_task(frame, json_array_get(ended, i));
}

static void draw(struct frame *frame)
{
    g_ptr_array_set_size(frame->lines, 0);
    add_line(frame, "pulsard %s on %s", values_get_text(frame->status, "version", ""),
             values_get_text(frame->status, "state_dir", ""));
    if (values_get_text(frame->status, "trouble", NULL))
        add_line(frame, "Trouble: %s", values_get_text(frame->status, "trouble", ""));
    void (*const parts[])(struct frame *) = {draw_cards, draw_projects, draw_tasks};
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        if (!frame->compact)
            add_line(frame, "%s", "");
        parts[i](frame);
    }
}

/* With no daemon it asks nothing, since a command would take the state's lock. */
static GPtrArray *make_frame(const struct invocation *invocation, int width, unsigned height)
{
    struct frame frame = {g_ptr_array_new_with_free_func(g_free), width};
    if (!call_finds_daemon(invocation)) {
        add_line(&frame, "No daemon is running on %s; waiting for one.", invocation->state_dir);
        return frame.lines;
    }
    g_autoptr(GError) error = NULL;
    json_auto_t *status = call_api(invocation, "GET", "/api/status", NULL, &error);
    if (!status) {
        add_line(&frame, "%s", error->message);
        return frame.lines;
    }
    json_auto_t *timeline = call_api(invocation, "GET", "/api/timeline",
                                     json_pack("{ss}", "seconds", G_STRINGIFY(TIMELINE_S)), NULL);
    json_auto_t *recent = call_api(invocation, "GET", "/api/recent",
                                   json_pack("{ss}", "count", G_STRINGIFY(RECENT_TASKS)), NULL);
    frame = (struct frame){frame.lines, width, false, status, timeline, recent};
    draw(&frame);
    frame.compact = frame.lines->len > height + json_array_size(json_object_get(recent, "records"));
    if (frame.compact)
        draw(&frame);
    return frame.lines;
}

static char *cut_to_width(char *line, int width)
{
    for (char *at = line; *at; at = g_utf8_next_char(at)) {
        width -= output_width(g_utf8_get_char(at));
        if (width < 0) {
            *at = '\0';
            break;
        }
    }
    return line;
}

static void show_frame(const struct invocation *invocation, bool on_terminal)
{
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    int width = size.ws_col ? size.ws_col : 80;
    unsigned height = size.ws_row ? size.ws_row : G_MAXSHORT;
    g_autoptr(GPtrArray) lines = make_frame(invocation, MAX(width, 20), height);
    for (unsigned i = 0; i < MIN(lines->len, height); i++) {
        if (on_terminal)
            printf("\033[%u;1H\033[K%s", i + 1, cut_to_width(lines->pdata[i], width));
        else
            puts(lines->pdata[i]);
    }
    if (!on_terminal)
        putchar('\n');
    else if (lines->len < height)
        printf("\033[%u;1H\033[J", lines->len + 1);
}

static volatile sig_atomic_t interrupted;

static void on_signal(int number)
{
    interrupted |= number != SIGWINCH;
}

/* False if it is time to end. */
static bool wait_for_next(bool reads_keys)
{
    struct pollfd keys = {reads_keys ? STDIN_FILENO : -1, POLLIN};
    char key = 0;
    if (!interrupted && poll(&keys, 1, INTERVAL_MS) > 0 && (read(STDIN_FILENO, &key, 1) != 1 || key == 'q'))
        return false;
    return !interrupted;
}

bool follow_status(const struct invocation *invocation, GError **error)
{
    if (command_flag(invocation, "json"))
        return error_set(error, ERROR_USAGE, "--watch and --json do not go together");
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGWINCH};
    for (size_t i = 0; i < G_N_ELEMENTS(signals); i++)
        signal(signals[i], on_signal);
    struct termios usual, raw;
    bool on_terminal = isatty(STDOUT_FILENO),
         reads_keys = on_terminal && tcgetattr(STDIN_FILENO, &usual) == 0;
    if (reads_keys) {
        raw = usual;
        raw.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
        raw.c_cc[VSUSP] = _POSIX_VDISABLE; /* the shell would get a screen in our modes */
        tcsetattr(STDIN_FILENO, TCSANOW, &raw);
    }
    setvbuf(stdout, NULL, _IOFBF, 1 << 16);
    fputs(on_terminal ? ENTER_SCREEN : "", stdout);
    do
        show_frame(invocation, on_terminal);
    while (fflush(stdout) == 0 && wait_for_next(reads_keys));
    fputs(on_terminal ? LEAVE_SCREEN : "", stdout);
    if (reads_keys)
        tcsetattr(STDIN_FILENO, TCSAFLUSH, &usual);
    return true;
}
