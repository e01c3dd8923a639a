#include "client/xml/writer.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { MAX_LINE = 254 };

/* XML has no way to write the others. */
static gunichar allowed(gunichar c)
{
    bool control = c < ' ' && c != '\t' && c != '\n' && c != '\r';
    return control || c == 0xFFFE || c == 0xFFFF ? '?' : c;
}

static void append_escaped(GString *out, const char *text, bool one_line, size_t limit)
{
    g_autofree char *valid = g_utf8_make_valid(text ? text : "", -1);
    size_t start = out->len;
    for (const char *at = valid; *at; at = g_utf8_next_char(at)) {
        gunichar c = allowed(g_utf8_get_char(at));
        size_t before = out->len;
        if (c == '<' || c == '>' || c == '&')
            g_string_append(out, c == '<' ? "&lt;" : c == '>' ? "&gt;" : "&amp;");
        else if (one_line && (c == '\n' || c == '\r'))
            g_string_append_printf(out, "&#%u;", c);
        else
            g_string_append_unichar(out, c);
        if (out->len - start > limit) {
            g_string_truncate(out, before);
            return;
        }
    }
}

static void put_within(GString *out, const char *name, const char *text, size_t limit)
{
    g_string_append_printf(out, "<%s>", name);
    append_escaped(out, text, true, limit);
    xml_close(out, name);
}

void xml_open(GString *out, const char *name)
{
    g_string_append_printf(out, "<%s>\n", name);
}

void xml_close(GString *out, const char *name)
{
    g_string_append_printf(out, "</%s>\n", name);
}

void xml_put(GString *out, const char *name, const char *text)
{
    put_within(out, name, text, SIZE_MAX);
}

void xml_put_short(GString *out, const char *name, const char *text)
{
    put_within(out, name, text, MAX_LINE - 2 * strlen(name) - strlen("<></>\n"));
}

void xml_put_integer(GString *out, const char *name, int64_t value)
{
    g_string_append_printf(out, "<%s>%" PRId64 "</%s>\n", name, value, name);
}

void xml_put_real(GString *out, const char *name, double value)
{
    char text[DBL_MAX_10_EXP + 16];
    xml_put(out, name, g_ascii_formatd(text, sizeof text, "%f", isfinite(value) ? value : 0));
}

void xml_put_flag(GString *out, const char *name, bool set)
{
    if (set)
        g_string_append_printf(out, "<%s/>\n", name);
}

void xml_put_lines(GString *out, const char *name, const char *text)
{
    xml_open(out, name);
    append_escaped(out, text, false, SIZE_MAX);
    if (out->str[out->len - 1] != '\n')
        g_string_append_c(out, '\n');
    xml_close(out, name);
}

void xml_append_cdata(GString *out, const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text ? text : "", -1);
    for (const char *at = valid; *at; at = g_utf8_next_char(at)) {
        const char *tail = out->str + out->len;
        bool ends_section = *at == '>' && out->len >= 2 && strcmp(tail - 2, "]]") == 0;
        bool ends_element = *at == '/' && out->len >= 1 && tail[-1] == '<';
        if (ends_section || ends_element)
            g_string_append_c(out, ' ');
        g_string_append_unichar(out, allowed(g_utf8_get_char(at)));
    }
}
