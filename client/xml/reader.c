#include "client/xml/reader.h"

#include <math.h>
#include <string.h>

#include "common/error.h"

enum { MAX_NAME = 80, MAX_TAG = 1024, MAX_ENTITY = 10 };

struct span {
    const char *start, *end;
};

struct document {
    char *text;
    GStringChunk *strings;
    GPtrArray *elements;
    const char *unpaired; /* in `text`: the earliest tag that has no partner, or NULL */
};

struct xml {
    struct document *document;
    const char *name;       /* interned in the document */
    const char *attributes; /* up to the tag's ">" */
    struct span content;
    struct xml *first, *last, *next;
};

struct tag {
    char name[MAX_NAME + 1];
    const char *attributes, *end;
    bool closes, empty;
};

struct parser {
    struct document *document;
    const char *at, *end;
    struct xml *open[XML_MAX_DEPTH];
    int depth;
};

static const char *const UNESCAPED[] = {
    "command_line",       "cmdline",      "message", "stderr_out", "project_preferences",
    "global_preferences", "trickle_down", NULL};

static bool starts_with(const char *at, const char *end, const char *prefix)
{
    size_t length = strlen(prefix);
    return (size_t)(end - at) >= length && memcmp(at, prefix, length) == 0;
}

static const char *find(const char *at, const char *end, const char *text)
{
    return memmem(at, (size_t)(end - at), text, strlen(text));
}

/* `at` is a "<". False if no tag starts there. */
static bool read_tag(const char *at, const char *end, struct tag *tag)
{
    if (end - at > MAX_TAG)
        end = at + MAX_TAG;
    at++;
    tag->closes = at < end && *at == '/';
    at += tag->closes;
    size_t length = 0;
    while (at < end && length < MAX_NAME && (g_ascii_isalnum(*at) || (*at && strchr("_-.:", *at))))
        tag->name[length++] = *at++;
    tag->name[length] = '\0';
    if (length == 0 || at == end || !(g_ascii_isspace(*at) || *at == '/' || *at == '>'))
        return false;
    tag->attributes = at;
    while (at < end && *at != '>' && *at != '<')
        at++;
    if (at == end || *at != '>')
        return false;
    tag->empty = at[-1] == '/';
    tag->end = at + 1;
    return true;
}

/* Moves to the next tag, past text, comments and CDATA. */
static bool next_tag(struct parser *parser, struct tag *tag)
{
    const char *at = parser->at, *end = parser->end;
    while (at && (at = memchr(at, '<', (size_t)(end - at)))) {
        if (starts_with(at, end, "<!--")) {
            at = find(at, end, "-->");
        } else if (starts_with(at, end, "<![CDATA[")) {
            at = find(at, end, "]]>");
        } else if (read_tag(at, end, tag)) {
            parser->at = at;
            return true;
        } else {
            at++;
        }
    }
    return false;
}

static void append_siblings(struct xml *parent, struct xml *first, struct xml *last)
{
    if (!first)
        return;
    *(parent->last ? &parent->last->next : &parent->first) = first;
    parent->last = last;
}

static void note_unpaired(struct document *document, const char *at)
{
    if (!document->unpaired || at < document->unpaired)
        document->unpaired = at;
}

/* An element joins its parent when it is closed. One that never is was text, and what followed it stays. */
static void close_element(struct parser *parser, const char *name)
{
    int level = parser->depth - 1;
    while (level >= 0 && strcmp(parser->open[level]->name, name) != 0)
        level--;
    if (level < 0) {
        if (parser->depth > 0)
            note_unpaired(parser->document, parser->at);
        return;
    }
    if (level + 1 < parser->depth)
        note_unpaired(parser->document,
                      parser->open[level + 1]->attributes - strlen(parser->open[level + 1]->name) - 1);
    struct xml *element = parser->open[level];
    for (int inner = level + 1; inner < parser->depth; inner++)
        append_siblings(element, parser->open[inner]->first, parser->open[inner]->last);
    element->content.end = MAX(parser->at, element->content.start);
    if (level > 0)
        append_siblings(parser->open[level - 1], element, element);
    parser->depth = level;
}

static bool open_element(struct parser *parser, const struct tag *tag, GError **error)
{
    struct document *document = parser->document;
    if (parser->depth == XML_MAX_DEPTH)
        return error_set(error, ERROR_FORMAT, "elements are nested more than %d deep", XML_MAX_DEPTH);
    if (document->elements->len == XML_MAX_ELEMENTS)
        return error_set(error, ERROR_FORMAT, "more than %d elements", XML_MAX_ELEMENTS);
    struct xml *element = g_new0(struct xml, 1);
    element->document = document;
    element->name = g_string_chunk_insert_const(document->strings, tag->name);
    element->attributes = tag->attributes;
    element->content = (struct span){tag->end, tag->end};
    g_ptr_array_add(document->elements, element);
    parser->open[parser->depth++] = element;
    return true;
}

static bool read_root(struct parser *parser, const char *root, GError **error)
{
    struct tag tag;
    while (next_tag(parser, &tag)) {
        if (tag.closes) {
            close_element(parser, tag.name);
        } else if (parser->depth > 0 || strcmp(tag.name, root) == 0) {
            if (!open_element(parser, &tag, error))
                return false;
            if (tag.empty) {
                close_element(parser, tag.name);
            } else if (parser->depth > 1 && g_strv_contains(UNESCAPED, tag.name)) {
                g_autofree char *end_tag = g_strdup_printf("</%s>", tag.name);
                if (!(tag.end = find(tag.end, parser->end, end_tag)))
                    break;
            }
        }
        parser->at = tag.end;
        if (parser->depth == 0 && parser->document->elements->len > 0)
            return true;
    }
    if (parser->depth == 0)
        return error_set(error, ERROR_FORMAT, "no <%s> element", root);
    return error_set(error, ERROR_FORMAT, "cut short before </%s>", root);
}

static void document_free(struct document *document)
{
    g_ptr_array_unref(document->elements);
    g_string_chunk_free(document->strings);
    g_free(document->text);
    g_free(document);
}

struct xml *xml_parse(const char *text, size_t size, const char *root, GError **error)
{
    if (size > XML_MAX_BYTES) {
        error_set(error, ERROR_FORMAT, "larger than the limit of %d bytes", XML_MAX_BYTES);
        return NULL;
    }
    struct document *document = g_new0(struct document, 1);
    document->text = g_malloc0(size + 1);
    if (size > 0)
        memcpy(document->text, text, size);
    document->strings = g_string_chunk_new(4096);
    document->elements = g_ptr_array_new_with_free_func(g_free);
    struct parser parser = {.document = document, .at = document->text, .end = document->text + size};
    if (read_root(&parser, root, error))
        return document->elements->pdata[0];
    document_free(document);
    return NULL;
}

struct xml *xml_parse_content(const struct xml *element)
{
    if (!element)
        return NULL;
    g_autofree char *content = xml_raw(element);
    g_autofree char *text = g_strdup_printf("<%s>%s</%s>", element->name, content, element->name);
    return xml_parse(text, strlen(text), element->name, NULL);
}

bool xml_check_pairs(const struct xml *root, GError **error)
{
    const struct document *document = root->document;
    if (!document->unpaired)
        return true;
    int line = 1;
    for (const char *at = document->text; at < document->unpaired; at++)
        line += *at == '\n';
    bool closes = document->unpaired[1] == '/';
    return error_set(error, ERROR_FORMAT, "line %d: %.*s> is never %s", line,
                     (int)(closes + 1 + strcspn(document->unpaired + closes + 1, " \t\r\n\v\f/>")),
                     document->unpaired, closes ? "opened" : "closed");
}

void xml_free(struct xml *root)
{
    if (root)
        document_free(root->document);
}

static const struct xml *first_named(const struct xml *element, const char *name)
{
    while (element && name && strcmp(element->name, name) != 0)
        element = element->next;
    return element;
}

const struct xml *xml_child(const struct xml *parent, const char *name)
{
    return parent ? first_named(parent->first, name) : NULL;
}

const struct xml *xml_next(const struct xml *element, const char *name)
{
    return element ? first_named(element->next, name) : NULL;
}

const char *xml_name(const struct xml *element)
{
    return element ? element->name : NULL;
}

/* BOINC writes each byte of UTF-8 as a number of its own, so numbers under 256 are bytes. */
static bool decode_number(const char *digits, GString *out)
{
    bool hex = *digits == 'x';
    guint64 code = 0;
    if (!g_ascii_string_to_unsigned(digits + hex, hex ? 16 : 10, 1, 0x10FFFF, &code, NULL))
        return false;
    if (code < 256)
        g_string_append_c(out, (char)code);
    else
        g_string_append_unichar(out, (gunichar)code);
    return true;
}

/* `at` is an "&". Returns what follows the entity, or NULL if none starts there. */
static const char *decode_entity(const char *at, const char *end, GString *out)
{
    static const struct {
        const char *name;
        char value;
    } NAMED[] = {{"lt", '<'}, {"gt", '>'}, {"amp", '&'}, {"quot", '"'}, {"apos", '\''}};

    const char *semicolon = memchr(at, ';', (size_t)MIN(end - at, MAX_ENTITY));
    if (!semicolon)
        return NULL;
    char name[MAX_ENTITY] = "";
    memcpy(name, at + 1, (size_t)(semicolon - at - 1));
    for (size_t i = 0; i < G_N_ELEMENTS(NAMED); i++) {
        if (strcmp(name, NAMED[i].name) == 0) {
            g_string_append_c(out, NAMED[i].value);
            return semicolon + 1;
        }
    }
    return name[0] == '#' && decode_number(name + 1, out) ? semicolon + 1 : NULL;
}

/* Copies what lies between two markers to `out`, unless that is NULL. Returns what follows them. */
static const char *enclosed(const char *at, const char *end, const char *opening, const char *closing,
                            GString *out)
{
    if (!starts_with(at, end, opening))
        return NULL;
    at += strlen(opening);
    const char *stop = find(at, end, closing);
    if (out)
        g_string_append_len(out, at, (stop ? stop : end) - at);
    return stop ? stop + strlen(closing) : end;
}

static const char *decode(const struct xml *element, struct span span)
{
    g_autoptr(GString) out = g_string_new(NULL);
    for (const char *at = span.start; at < span.end;) {
        const char *after = NULL;
        if (*at == '&')
            after = decode_entity(at, span.end, out);
        else if (*at == '<' && !(after = enclosed(at, span.end, "<![CDATA[", "]]>", out)))
            after = enclosed(at, span.end, "<!--", "-->", NULL);
        if (after)
            at = after;
        else
            g_string_append_c(out, *at++);
    }
    g_autofree char *valid = g_utf8_make_valid(out->str, (gssize)out->len);
    return g_string_chunk_insert_const(element->document->strings, g_strstrip(valid));
}

const char *xml_attribute(const struct xml *element, const char *name)
{
    if (!element)
        return NULL;
    g_autofree char *assignment = g_strconcat(name, "=", NULL);
    const char *end = element->content.start;
    for (const char *at = element->attributes; (at = find(at, end, assignment)); at++) {
        const char *quote = at + strlen(assignment);
        if (!g_ascii_isspace(at[-1]) || (*quote != '"' && *quote != '\''))
            continue;
        const char *stop = memchr(quote + 1, *quote, (size_t)(end - quote - 1));
        return stop ? decode(element, (struct span){quote + 1, stop}) : NULL;
    }
    return NULL;
}

const char *xml_text(const struct xml *element)
{
    return element ? decode(element, element->content) : NULL;
}

size_t xml_size(const struct xml *element)
{
    return element ? (size_t)(element->content.end - element->content.start) : 0;
}

char *xml_raw(const struct xml *element)
{
    if (!element)
        return NULL;
    return g_strndup(element->content.start, xml_size(element));
}

const char *xml_string(const struct xml *parent, const char *name, const char *otherwise)
{
    const struct xml *last = NULL;
    XML_EACH (child, parent, name)
        last = child;
    const char *text = xml_text(last);
    return text ? text : otherwise;
}

double xml_real(const struct xml *parent, const char *name, double otherwise)
{
    const char *text = xml_string(parent, name, "");
    char *end = NULL;
    double value = g_ascii_strtod(text, &end);
    return end != text && *end == '\0' && isfinite(value) ? value : otherwise;
}

int64_t xml_integer(const struct xml *parent, const char *name, int64_t otherwise)
{
    double value = xml_real(parent, name, NAN); /* counts often come with decimals */
    return fabs(value) < 0x1p63 ? (int64_t)value : otherwise;
}

bool xml_flag(const struct xml *parent, const char *name)
{
    const char *text = xml_string(parent, name, NULL);
    return text && (*text == '\0' || xml_real(parent, name, 0) != 0);
}
