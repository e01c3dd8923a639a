#include "workunits/input/table.h"

#include <math.h>
#include <string.h>

#include "common/file.h"
#include "workunits/input/heading.h"

#define HEADING_LIMIT 2
#define PREAMBLE_LIMIT 3 /* a header may have a line of units and a rule under it */
#define MIXED_SEPARATORS "the separators differ; decimals need a point, not a comma"
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

static bool ends_row(char c)
{
    return c == '\0' || c == '\n' || c == '\r' || c == '#' || c == '%';
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '"' || c == '\f' || c == '\v';
}

static bool is_mark(char c)
{
    return c == ',' || c == ';';
}

/* Moves past what lies between two columns, and returns the comma or semicolon in it, or a space. */
static char skip_gap(const char **text)
{
    char mark = ' ';
    for (; is_blank(**text) || (mark == ' ' && is_mark(**text)); ++*text)
        if (is_mark(**text))
            mark = **text;
    return mark;
}

/* Moves past a number, if a whole column is one. */
static bool read_number(const char **text, double *number)
{
    if (ends_row(**text))
        return false;
    char *end;
    *number = g_ascii_strtod(*text, &end);
    if (end == *text || !(ends_row(*end) || is_blank(*end) || is_mark(*end)))
        return false;
    *text = end;
    return true;
}

/* Moves past the letter that a row begins with, and returns it; or 0, as for a title with that letter. */
static char read_tag(const char **text)
{
    char tag = **text;
    if (tag != 'B' && tag != 'P')
        return 0;
    const char *rest = *text + 1;
    skip_gap(&rest);
    const char *after = rest;
    double number;
    bool names_pulsar = rest > *text + 1 && g_ascii_isdigit(rest[*rest == 'B' || *rest == 'J']);
    if (tag == 'B' ? !read_number(&after, &number) : !names_pulsar)
        return 0;
    *text = rest;
    return tag;
}

static bool read_columns(const char *text, const struct table_format *format, struct table_row *row,
                         GError **error)
{
    for (char first_gap = 0, gap = 0; row->count < TABLE_COLUMN_LIMIT; row->count++) {
        unsigned i = row->count;
        bool found = read_number(&text, &row->values[i]), good = found && isfinite(row->values[i]);
        if (i < format->columns && !good)
            return error_set(error, format->bad_row, "column %u is %s; a row needs %s", i + 1,
                             found || !ends_row(*text) ? "not a number" : "missing", format->description);
        /* Or "49,5 50,5" would pass for 49 and 5. */
        if (found && gap != first_gap)
            return error_set(error, format->bad_row, MIXED_SEPARATORS);
        if (!good)
            break;
        gap = skip_gap(&text);
        if (i == 0)
            first_gap = gap;
    }
    return true;
}

/* Moves past a column of any text, and the gap after it. */
static void skip_cell(const char **text)
{
    const char *end = *text;
    while (!ends_row(*end) && !is_mark(*end))
        end++;
    if (is_mark(*end))
        *text = end;
    while (!ends_row(**text) && !is_mark(**text) && !is_blank(**text))
        ++*text;
    skip_gap(text);
}

static bool read_named_columns(const char *text, const struct table_format *format,
                               const struct heading_order *order, struct table_row *row, GError **error)
{
    size_t length = strcspn(text, "\r\n#%");
    bool has_comma = memchr(text, ',', length) != NULL;
    for (; row->count < order->count; row->count++) {
        unsigned i = row->count, place = order->places[i];
        row->values[i] = format->names[i].usual;
        if (place == HEADING_ABSENT)
            continue;
        const char *cell = text;
        for (unsigned k = 0; k < place; k++)
            skip_cell(&cell);
        if (i >= format->columns && (ends_row(*cell) || is_mark(*cell)))
            continue;
        if (!read_number(&cell, &row->values[i]) || !isfinite(row->values[i]))
            return error_set(error, format->bad_row, "column %u is %s; a row needs %s", place + 1,
                             ends_row(*cell) ? "missing" : "not a number", format->description);
        if (has_comma && skip_gap(&cell) != ',' && !ends_row(*cell))
            return error_set(error, format->bad_row, MIXED_SEPARATORS);
    }
    return true;
}

static bool holds_nothing(const char *line)
{
    while (is_blank(*line) || is_mark(*line))
        line++;
    return ends_row(*line);
}

/* A spreadsheet writes these in place of a number, where they would pass for a comment. */
static bool is_failed_cell(const char *line)
{
    static const char *const marks[] = {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"};
    for (size_t i = 0; *line == '#' && i < G_N_ELEMENTS(marks); i++)
        if (strncmp(line, marks[i], strlen(marks[i])) == 0)
            return true;
    return false;
}

static bool is_heading(const char *line)
{
    double number;
    return !g_ascii_isdigit(line[strspn(line, "+-.,;")]) && !read_number(&line, &number) &&
           heading_is_wordy(line);
}

const char *table_next_line(const char *line)
{
    line += strcspn(line, "\r\n");
    return line[0] == '\r' && line[1] == '\n' ? line + 2 : *line ? line + 1 : line;
}

static const char *open_text(const char *text, size_t size, const char *name, enum error_kind kind,
                             GError **error)
{
    if (strlen(text) == size)
        return g_str_has_prefix(text, BYTE_ORDER_MARK) ? text + strlen(BYTE_ORDER_MARK) : text;
    error_set(error, kind, "%s: not plain text; save it as UTF-8", name);
    return NULL;
}

const char *table_text(GBytes *bytes, const char *name, enum error_kind kind, GError **error)
{
    size_t size;
    const char *text = g_bytes_get_data(bytes, &size);
    return open_text(size ? text : "", size, name, kind, error);
}

/* The last headings and comments before the first row, the nearest first. */
struct preamble {
    struct {
        const char *text;
        size_t number;
    } lines[PREAMBLE_LIMIT];
};

static void remember(struct preamble *preamble, const char *text, size_t number)
{
    memmove(preamble->lines + 1, preamble->lines, (PREAMBLE_LIMIT - 1) * sizeof *preamble->lines);
    preamble->lines[0].text = text;
    preamble->lines[0].number = number;
}

static bool find_order(struct heading_order *order, const struct preamble *preamble, const char *row,
                       const char *name, const struct table_format *format, GError **error)
{
    for (int i = 0; i < PREAMBLE_LIMIT && preamble->lines[i].text && !order->named && !order->moved; i++) {
        if (!heading_find_order(order, preamble->lines[i].text, row, format, error)) {
            g_prefix_error(error, "%s, line %zu: ", name, preamble->lines[i].number);
            return false;
        }
    }
    return true;
}

static bool read_row(const char *text, const struct table_format *format, const struct heading_order *order,
                     struct table_row *row, GError **error)
{
    return row->tag == 'P' || (order->moved ? read_named_columns(text, format, order, row, error)
                                            : read_columns(text, format, row, error));
}

/* Unless `taking`, it only counts the rows. */
static bool walk(const char *text, const char *name, const struct table_format *format, bool taking,
                 void *context, GError **error)
{
    uint32_t rows = 0, headings = 0;
    struct heading_order order = {0};
    struct preamble preamble = {0};
    for (size_t line = 1; *text; text = table_next_line(text), line++) {
        while (is_blank(*text))
            text++;
        if (is_failed_cell(text))
            return error_set(error, format->bad_row, "%s, line %zu: column 1 is a spreadsheet's error", name,
                             line);
        if (rows == 0 && (*text == '#' || *text == '%'))
            remember(&preamble, text, line);
        if (holds_nothing(text))
            continue;
        struct table_row row = {.line = line, .tag = format->has_tags ? read_tag(&text) : '\0'};
        if (rows == 0 && !row.tag && headings < HEADING_LIMIT && is_heading(text)) {
            headings++;
            remember(&preamble, text, line);
        } else if (++rows > format->row_limit) {
            return error_set(error, ERROR_VALUE, "%s: more rows than the limit of %u", name,
                             format->row_limit);
        } else if (rows == 1 && format->names && !find_order(&order, &preamble, text, name, format, error)) {
            return false;
        } else if (taking &&
                   (!read_row(text, format, &order, &row, error) || !format->take(context, &row, error))) {
            g_prefix_error(error, "%s, line %zu: ", name, line);
            return false;
        }
    }
    if (!taking && format->reserve && !format->reserve(context, rows, name, error))
        return false;
    return rows > 0 || headings == 0 ||
           error_set(error, format->bad_row, "%s: there is text, but no line with %s", name,
                     format->description);
}

bool table_parse(const char *text, size_t size, const char *name, const struct table_format *format,
                 void *context, GError **error)
{
    text = open_text(text, size, name, format->bad_row, error);
    /* Rows take far more memory and time than their text, so too many are refused before any is taken. */
    bool counts = format->reserve || size / 2 >= format->row_limit;
    return text && (!counts || walk(text, name, format, false, context, error)) &&
           walk(text, name, format, true, context, error);
}

bool table_read(const char *path, const struct table_format *format, void *context, GError **error)
{
    g_autoptr(GBytes) bytes = file_read(path, format->size_limit, error);
    if (!bytes)
        return false;
    size_t size;
    const char *text = g_bytes_get_data(bytes, &size);
    return size == 0 || table_parse(text, size, path, format, context, error);
}
