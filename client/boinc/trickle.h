/* Trickles as they stand in a scheduler's request and reply. Their text is the project's own affair: it need
 * be neither XML nor UTF-8, and is passed byte for byte. */
#pragma once

#include "client/xml/reader.h"

/* Appends a msg_from_host. The one end tag by which `text` could break out of it is escaped. */
void trickle_write_up(GString *out, const char *task_name, int64_t time, const char *text);

/* The strings are never NULL. */
struct trickle_down {
    char *task_name;
    int time;
    char *text; /* the element's lines, less those that give the two above */
};

struct trickle_down trickle_read_down(const struct xml *element);
void trickle_clear_down(struct trickle_down *trickle);
