#include "common/json_lines.h"

#include <errno.h>
#include <fcntl.h>
#include <glib-unix.h>
#include <math.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/error.h"

struct json_lines {
    int digits;
    size_t line_limit;
    GString *unread;
    size_t searched; /* so much of `unread` has no line end */
    bool ended;
};

struct json_lines *json_lines_open(int digits, size_t line_limit)
{
    struct stat status;
    if (fstat(JSON_LINES_DESCRIPTOR, &status) != 0 || !S_ISSOCK(status.st_mode) ||
        !g_unix_set_fd_nonblocking(JSON_LINES_DESCRIPTOR, FALSE, NULL))
        return NULL;
    fcntl(JSON_LINES_DESCRIPTOR, F_SETFD, FD_CLOEXEC); /* drivers run compilers and helpers */
    struct json_lines *lines = g_new(struct json_lines, 1);
    *lines = (struct json_lines){.digits = digits, .line_limit = line_limit, .unread = g_string_new(NULL)};
    return lines;
}

void json_lines_free(struct json_lines *lines)
{
    g_string_free(lines->unread, TRUE);
    g_free(lines);
}

static int append(const char *text, size_t size, void *line)
{
    g_string_append_len(line, text, (gssize)size);
    return 0;
}

void json_lines_send(struct json_lines *lines, json_t *message)
{
    g_autoptr(GString) line = g_string_new(NULL);
    json_dump_callback(message, append, line, JSON_COMPACT | JSON_REAL_PRECISION(lines->digits));
    json_decref(message);
    g_string_append_c(line, '\n');
    for (size_t sent = 0; sent < line->len;) {
        ssize_t count =
            TEMP_FAILURE_RETRY(send(JSON_LINES_DESCRIPTOR, line->str + sent, line->len - sent, MSG_NOSIGNAL));
        if (count < 0)
            return;
        sent += (size_t)count;
    }
}

/* After the end it still waits, so that a caller can go on using it as its clock. */
static bool read_more(struct json_lines *lines, int alarm, double timeout_s)
{
    struct pollfd waits[] = {{lines->ended ? -1 : JSON_LINES_DESCRIPTOR, POLLIN}, {alarm, POLLIN}};
    int timeout_ms = isfinite(timeout_s) ? (int)(timeout_s * 1000) : -1;
    if (TEMP_FAILURE_RETRY(poll(waits, G_N_ELEMENTS(waits), timeout_ms)) <= 0 || !waits[0].revents)
        return false;
    char piece[1 << 16];
    ssize_t count = TEMP_FAILURE_RETRY(read(JSON_LINES_DESCRIPTOR, piece, sizeof piece));
    lines->ended = count <= 0;
    if (count > 0)
        g_string_append_len(lines->unread, piece, count);
    return count > 0;
}

json_t *json_lines_receive(struct json_lines *lines, int alarm, double timeout_s, GError **error)
{
    GString *unread = lines->unread;
    const char *end;
    while (!(end = memchr(unread->str + lines->searched, '\n', unread->len - lines->searched))) {
        lines->searched = unread->len;
        if (unread->len > lines->line_limit) {
            error_set(error, ERROR_VALUE, "the daemon sent a line of over %zu bytes", lines->line_limit);
            return NULL;
        }
        if (!read_more(lines, alarm, timeout_s))
            return NULL;
    }
    json_t *message = json_loadb(unread->str, (size_t)(end - unread->str), 0, NULL);
    g_string_erase(unread, 0, end + 1 - unread->str);
    lines->searched = 0;
    if (json_is_object(message))
        return message;
    json_decref(message);
    error_set(error, ERROR_FORMAT, "the daemon sent a line that is not a JSON object");
    return NULL;
}

bool json_lines_ended(const struct json_lines *lines)
{
    return lines->ended;
}

json_t *json_lines_text(const char *text)
{
    if (!text || !text[0])
        return json_null();
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    return json_string(valid);
}
