#include "workunits/engine/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <glib-unix.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/error.h"

struct channel {
    int descriptor;
    GString *unread;
};

struct channel *channel_new(int descriptor, GError **error)
{
    struct stat status;
    if (fstat(descriptor, &status) != 0 || !S_ISSOCK(status.st_mode)) {
        error_set(error, ERROR_USAGE, "--worker is for pulsard, which passes a socket as descriptor %d",
                  descriptor);
        return NULL;
    }
    if (!g_unix_set_fd_nonblocking(descriptor, FALSE, error))
        return NULL;
    fcntl(descriptor, F_SETFD, FD_CLOEXEC); /* drivers run compilers and helpers */
    struct channel *channel = g_new(struct channel, 1);
    *channel = (struct channel){descriptor, g_string_new(NULL)};
    return channel;
}

static int append(const char *text, size_t size, void *line)
{
    g_string_append_len(line, text, (gssize)size);
    return 0;
}

void channel_send(struct channel *channel, json_t *message)
{
    g_autoptr(GString) line = g_string_new(NULL);
    json_dump_callback(message, append, line, JSON_COMPACT | JSON_REAL_PRECISION(12));
    json_decref(message);
    g_string_append_c(line, '\n');
    for (size_t sent = 0; sent < line->len;) {
        ssize_t count =
            TEMP_FAILURE_RETRY(send(channel->descriptor, line->str + sent, line->len - sent, MSG_NOSIGNAL));
        if (count < 0)
            return;
        sent += (size_t)count;
    }
}

bool channel_read(struct channel *channel, void (*receive)(void *context, const json_t *message),
                  void *context, GError **error)
{
    char piece[1 << 16];
    ssize_t count = TEMP_FAILURE_RETRY(read(channel->descriptor, piece, sizeof piece));
    if (count <= 0)
        return false;
    GString *unread = g_string_append_len(channel->unread, piece, count);
    for (const char *end; (end = memchr(unread->str, '\n', unread->len));) {
        size_t length = (size_t)(end - unread->str);
        json_t *message = json_loadb(unread->str, length, 0, NULL);
        g_string_erase(unread, 0, (gssize)length + 1);
        bool valid = json_is_object(message);
        if (valid)
            receive(context, message);
        json_decref(message);
        if (!valid)
            return error_set(error, ERROR_FORMAT, "the daemon sent a line that is not a JSON object");
    }
    return unread->len <= CHANNEL_LINE_LIMIT ||
           error_set(error, ERROR_VALUE, "the daemon sent a line of over %d bytes", CHANNEL_LINE_LIMIT);
}

json_t *channel_text(const char *text)
{
    if (!text || !text[0])
        return json_null();
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    return json_string(valid);
}
