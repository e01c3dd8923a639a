/* The tools' event log is the daemon's log, and their notices are what servers have said with some urgency.
 */
#include <string.h>

#include "client/core/queue.h"
#include "client/gui_rpc/call.h"
#include "common/clock.h"
#include "common/log.h"

#define KEPT_MESSAGES 1000
#define TEXT_LIMIT 1000 /* characters */

enum { PRIORITY_INFO = 1, PRIORITY_ALERT = 2 };

struct message {
    int64_t number;
    double time;
    bool urgent;
    char *text;
};

struct messages {
    GMutex lock; /* any thread may log */
    int64_t count;
    struct message ring[KEPT_MESSAGES];
};

static void on_line(enum log_level level, const char *text, void *data)
{
    struct messages *messages = data;
    if (level > LOG_LEVEL_INFO)
        return;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&messages->lock);
    struct message *message = &messages->ring[messages->count++ % KEPT_MESSAGES];
    g_free(message->text);
    *message = (struct message){messages->count, clock_wall(), level < LOG_LEVEL_INFO,
                                g_utf8_substring(text, 0, MIN(g_utf8_strlen(text, -1), TEXT_LIMIT))};
}

struct messages *messages_create(void)
{
    struct messages *messages = g_new0(struct messages, 1);
    g_mutex_init(&messages->lock);
    log_listen(on_line, messages);
    return messages;
}

void messages_destroy(struct messages *messages)
{
    log_listen(NULL, NULL);
    for (int i = 0; i < KEPT_MESSAGES; i++)
        g_free(messages->ring[i].text);
    g_mutex_clear(&messages->lock);
    g_free(messages);
}

/* The project whose name, and then `joint`, start the text; or NULL. */
static const char *subject_of(const struct call *call, const char *text, const char *joint)
{
    const GPtrArray *projects = queue_projects(call->services->queue);
    for (unsigned i = 0; i < projects->len; i++) {
        const char *name = ((const struct project *)projects->pdata[i])->name;
        if (g_str_has_prefix(text, name) && g_str_has_prefix(text + strlen(name), joint))
            return name;
    }
    return NULL;
}

/* On lines of its own, as the tools expect it. */
static void put_section(GString *out, const char *name, const char *text)
{
    g_string_append_printf(out, "<%s><![CDATA[\n", name);
    xml_append_cdata(out, text);
    g_string_append_printf(out, "\n]]></%s>\n", name);
}

static void write_message(struct call *call, const struct message *message)
{
    const char *project = subject_of(call, message->text, ": ");
    const char *text = project ? message->text + strlen(project) + strlen(": ") : message->text;
    xml_open(call->out, "msg");
    xml_put(call->out, "project", project ? project : subject_of(call, text, " says: "));
    xml_put_integer(call->out, "pri", message->urgent ? PRIORITY_ALERT : PRIORITY_INFO);
    xml_put_integer(call->out, "seqno", message->number);
    put_section(call->out, "body", text);
    xml_put_integer(call->out, "time", (int64_t)message->time);
    xml_close(call->out, "msg");
}

/* The Manager shows a notice as HTML, so its texts are escaped for that as well. */
static void write_notice(struct call *call, const struct message *message)
{
    const char *project = subject_of(call, message->text, " says: ");
    if (!project || !message->urgent)
        return;
    g_autofree char *name = g_markup_escape_text(project, -1);
    g_autofree char *text = g_markup_escape_text(message->text + strlen(project) + strlen(" says: "), -1);
    xml_open(call->out, "notice");
    xml_put(call->out, "title", "");
    put_section(call->out, "description", text);
    xml_put_real(call->out, "create_time", message->time);
    xml_put_real(call->out, "arrival_time", message->time);
    xml_put(call->out, "project_name", name);
    xml_put(call->out, "category", "server");
    xml_put_integer(call->out, "seqno", message->number);
    xml_close(call->out, "notice");
}

static void write_newer(struct call *call, const char *element,
                        void (*write)(struct call *, const struct message *))
{
    struct messages *messages = call->rpc->messages;
    int64_t seen = MAX(xml_integer(call->arguments, "seqno", 0), 0);
    xml_open(call->out, element);
    g_mutex_lock(&messages->lock);
    for (int64_t i = MAX(seen, messages->count - KEPT_MESSAGES); i < messages->count; i++)
        write(call, &messages->ring[i % KEPT_MESSAGES]);
    g_mutex_unlock(&messages->lock);
    xml_close(call->out, element);
    call_end(call);
}

void messages_get(struct call *call)
{
    write_newer(call, "msgs", write_message);
}

void messages_get_notices(struct call *call)
{
    write_newer(call, "notices", write_notice);
}

void messages_get_count(struct call *call)
{
    struct messages *messages = call->rpc->messages;
    g_mutex_lock(&messages->lock);
    xml_put_integer(call->out, "seqno", messages->count);
    g_mutex_unlock(&messages->lock);
    call_end(call);
}
