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

/* If the text starts with a project and then `joint`, gives the project's name and moves past both. The log
 * has a project's URL until its name is known. */
static const char *take_subject(const struct call *call, const char **text, const char *joint)
{
    const GPtrArray *projects = queue_projects(call->services->queue);
    for (unsigned i = 0; i < 2 * projects->len; i++) {
        const struct project *project = projects->pdata[i / 2];
        const char *subject = i % 2 ? project->url : project->name;
        if (g_str_has_prefix(*text, subject) && g_str_has_prefix(*text + strlen(subject), joint)) {
            *text += strlen(subject) + strlen(joint);
            return project->name;
        }
    }
    return NULL;
}

static void write_message(struct call *call, const struct message *message)
{
    const char *text = message->text, *project = take_subject(call, &text, ": ");
    xml_open(call->out, "msg");
    xml_put(call->out, "project", project ? project : take_subject(call, &text, " says: "));
    xml_put_integer(call->out, "pri", message->urgent ? PRIORITY_ALERT : PRIORITY_INFO);
    xml_put_integer(call->out, "seqno", message->number);
    xml_put_lines(call->out, "body", text); /* not CDATA, where a "&" makes boinctui drop all that follows */
    xml_put_integer(call->out, "time", (int64_t)message->time);
    xml_close(call->out, "msg");
}

/* The Manager shows a notice as HTML, so its texts are escaped for that as well. */
static void write_notice(struct call *call, const struct message *message)
{
    const char *said = message->text, *project = take_subject(call, &said, " says: ");
    if (!project || !message->urgent)
        return;
    g_autofree char *name = g_markup_escape_text(project, -1);
    g_autofree char *text = g_markup_escape_text(said, -1);
    xml_open(call->out, "notice");
    xml_put(call->out, "title", "");
    xml_put_lines(call->out, "description", text);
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
    if (seen == 0 && write == write_notice) /* the Manager then forgets those that it has */
        g_string_append(call->out, "<notice>\n<seqno>-1</seqno>\n</notice>\n");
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
