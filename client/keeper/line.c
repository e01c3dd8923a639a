#include "client/keeper/line.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { DESCRIPTOR = 3 };

void line_send(json_t *message)
{
    g_autofree char *object = json_dumps(message, JSON_COMPACT);
    g_autofree char *text = g_strconcat(object, "\n", NULL);
    size_t size = strlen(text);
    ssize_t count = 0;
    for (size_t sent = 0; sent < size && count >= 0; sent += (size_t)count)
        count = send(DESCRIPTOR, text + sent, size - sent, MSG_NOSIGNAL);
    json_decref(message);
}

json_t *line_receive(struct line *line, int alarm, double timeout_s)
{
    const char *end;
    while (!(end = strchr(line->input->str, '\n'))) {
        struct pollfd waits[] = {{line->closed ? -1 : DESCRIPTOR, POLLIN}, {alarm, POLLIN}};
        if (poll(waits, G_N_ELEMENTS(waits), (int)(timeout_s * 1000)) <= 0 || !waits[0].revents)
            return NULL;
        char bytes[16384];
        ssize_t count = read(DESCRIPTOR, bytes, sizeof bytes);
        line->closed = count <= 0;
        if (line->closed)
            return NULL;
        g_string_append_len(line->input, bytes, count);
    }
    json_t *message = json_loadb(line->input->str, (size_t)(end - line->input->str), 0, NULL);
    g_string_erase(line->input, 0, end + 1 - line->input->str);
    return message;
}
