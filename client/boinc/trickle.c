#include "client/boinc/trickle.h"

#include <string.h>

#include "client/boinc/fields.h"
#include "client/xml/writer.h"

void trickle_write_up(GString *out, const char *task_name, int64_t time, const char *text)
{
    g_auto(GStrv) pieces = g_strsplit(text, "</msg_from_host", -1);
    g_autofree char *safe = g_strjoinv("&lt;/msg_from_host", pieces);
    xml_open(out, "msg_from_host");
    xml_put(out, "result_name", task_name);
    xml_put_integer(out, "time", time);
    g_string_append_printf(out, "%s\n", safe);
    xml_close(out, "msg_from_host");
}

/* NULL unless the line holds the whole element. */
static struct xml *element_in(const char *line, size_t size, const char *name, const char *end_tag)
{
    return memmem(line, size, end_tag, strlen(end_tag)) ? xml_parse(line, size, name, NULL) : NULL;
}

struct trickle_down trickle_read_down(const struct xml *element)
{
    struct trickle_down trickle = {.task_name = g_strdup("")};
    g_autofree char *raw = xml_raw(element);
    GString *text = g_string_new(NULL);
    for (const char *line = raw, *end; *line; line = end) {
        end = strchrnul(line, '\n');
        end += *end != '\0';
        size_t size = (size_t)(end - line);
        g_autoptr(XmlDocument) name = element_in(line, size, "result_name", "</result_name>");
        g_autoptr(XmlDocument) time = element_in(line, size, "time", "</time>");
        if (name)
            fields_set_text(&trickle.task_name, xml_text(name));
        else if (time)
            trickle.time = (int)MIN(g_ascii_strtoull(xml_text(time), NULL, 10), G_MAXINT);
        else if (end[-1] == '\n' || line[strspn(line, " \t")]) /* else it only indents the end tag */
            g_string_append_len(text, line, (gssize)size);
    }
    trickle.text = g_string_free(text, FALSE);
    return trickle;
}

void trickle_clear_down(struct trickle_down *trickle)
{
    g_free(trickle->task_name);
    g_free(trickle->text);
}
