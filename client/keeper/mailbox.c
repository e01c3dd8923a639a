/* The application maps the file; we use pread and pwrite, which see the same pages. A mapping would kill us
 * if it cut the file short. */
#include "client/keeper/mailbox.h"

#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "client/keeper/folder.h"
#include "client/xml/reader.h"
#include "common/error.h"
#include "common/file.h"

/* A channel is a byte that is set while it is full, and then a text. */
enum { CHANNEL_BYTES = 1024, CHANNELS = 8 };
enum { CONTROL = 0, HEARTBEAT = 4 * CHANNEL_BYTES, STATUS = 5 * CHANNEL_BYTES };
enum { NOTICE_UP = 6 * CHANNEL_BYTES, NOTICE_DOWN = 7 * CHANNEL_BYTES };

struct mailbox {
    int descriptor;
};

struct mailbox *mailbox_create(GError **error)
{
    static const char zeros[CHANNELS * CHANNEL_BYTES];
    unlink(FOLDER_MAILBOX);
    struct mailbox *mailbox = g_new(struct mailbox, 1);
    mailbox->descriptor = open(FOLDER_MAILBOX, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (mailbox->descriptor < 0 || !file_write_all(mailbox->descriptor, zeros, sizeof zeros)) {
        error_writing(error, "cannot write " FOLDER_MAILBOX);
        mailbox_destroy(mailbox);
        return NULL;
    }
    return mailbox;
}

void mailbox_destroy(struct mailbox *mailbox)
{
    if (mailbox->descriptor >= 0)
        close(mailbox->descriptor);
    g_free(mailbox);
}

static bool is_full(const struct mailbox *mailbox, off_t channel)
{
    char flag = 0;
    return pread(mailbox->descriptor, &flag, 1, channel) == 1 && flag;
}

static bool post(const struct mailbox *mailbox, off_t channel, const char *text)
{
    return !is_full(mailbox, channel) &&
           pwrite(mailbox->descriptor, text, strlen(text) + 1, channel + 1) > 0 &&
           pwrite(mailbox->descriptor, "\1", 1, channel) == 1;
}

static char *take(const struct mailbox *mailbox, off_t channel)
{
    char text[CHANNEL_BYTES] = "";
    if (!is_full(mailbox, channel) || pread(mailbox->descriptor, text, sizeof text - 1, channel + 1) < 0 ||
        pwrite(mailbox->descriptor, "", 1, channel) != 1)
        return NULL;
    return g_strdup(text);
}

char *mailbox_take_notice(struct mailbox *mailbox)
{
    return take(mailbox, NOTICE_UP);
}

bool mailbox_give_notice(struct mailbox *mailbox, const char *text)
{
    return post(mailbox, NOTICE_DOWN, text);
}

bool mailbox_command(struct mailbox *mailbox, const char *text)
{
    return post(mailbox, CONTROL, text);
}

void mailbox_heartbeat(struct mailbox *mailbox, double resident_bytes, double most_bytes)
{
    g_autofree char *text =
        g_strdup_printf("<heartbeat/><wss>%.0f</wss><max_wss>%.0f</max_wss>", resident_bytes, most_bytes);
    post(mailbox, HEARTBEAT, text);
}

bool mailbox_read_status(struct mailbox *mailbox, struct mailbox_status *status)
{
    g_autofree char *text = take(mailbox, STATUS);
    if (!text)
        return false;
    g_autofree char *wrapped = g_strconcat("<status>", text, "</status>", NULL);
    g_autoptr(XmlDocument) message = xml_parse(wrapped, strlen(wrapped), "status", NULL);
    status->fraction = xml_real(message, "fraction_done", NAN);
    status->checkpoint_cpu_s = xml_real(message, "checkpoint_cpu_time", NAN);
    return true;
}
