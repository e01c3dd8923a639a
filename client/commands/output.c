#include "client/commands/output.h"

#include <stdio.h>
#include <string.h>

#include "client/base/values.h"
#include "common/log.h"

#define JSON_STYLE (JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15))

struct output_table {
    const struct column *columns;
    int *widths;
    GString *cells; /* row after row, each cell with its NUL */
};

struct output_notes {
    GHashTable *said;
    GPtrArray *lines;
};

void output_line(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *raw = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *line = log_printable(raw);
    puts(line);
}

void output_json(const json_t *value)
{
    json_dumpf(value, stdout, JSON_STYLE);
    putchar('\n');
}

void output_json_element(const json_t *value, size_t index)
{
    char *text = json_dumps(value, JSON_STYLE | JSON_ENCODE_ANY);
    putchar(index ? ',' : '[');
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
        printf("\n  %s", line);
    free(text);
}

void output_json_end(size_t count)
{
    puts(count ? "\n]" : "[]");
}

static char *format_cell(const struct column *column, const json_t *row)
{
    const json_t *value = json_object_get(row, column->key);
    if (json_is_string(value))
        return log_printable(json_string_value(value));
    if (!json_is_number(value))
        return g_strdup("-");
    if (column->style == COLUMN_PERCENT)
        return g_strdup_printf("%.0f%%", 100 * json_number_value(value));
    return g_strdup_printf("%.*f", column->style == COLUMN_FIGURE ? 2 : 0, json_number_value(value));
}

char *output_time(double unix_time)
{
    g_autoptr(GDateTime) time = g_date_time_new_from_unix_local((gint64)CLAMP(unix_time, 0, 1e11));
    return g_date_time_format(time, "%F %R");
}

const char *output_task_state(const json_t *task)
{
    return json_is_true(json_object_get(task, "suspended")) ? "suspended"
                                                            : values_get_text(task, "state", "");
}

int output_width(gunichar character)
{
    return g_unichar_iszerowidth(character) ? 0 : 1 + g_unichar_iswide(character);
}

static int width_of(const char *text)
{
    int width = 0;
    for (; *text; text = g_utf8_next_char(text))
        width += output_width(g_utf8_get_char(text));
    return width;
}

static void add_cell(struct output_table *table, size_t column, const char *cell)
{
    table->widths[column] = MAX(table->widths[column], width_of(cell));
    g_string_append_len(table->cells, cell, (gssize)strlen(cell) + 1);
}

struct output_table *output_table_begin(const struct column *columns)
{
    size_t count = 0;
    while (columns[count].title)
        count++;
    struct output_table *table = g_new(struct output_table, 1);
    *table = (struct output_table){columns, g_new0(int, count + 1), g_string_new(NULL)};
    for (size_t i = 0; i < count; i++)
        add_cell(table, i, columns[i].title);
    return table;
}

void output_table_add(struct output_table *table, const json_t *row)
{
    for (size_t i = 0; table->columns[i].title; i++) {
        g_autofree char *cell = format_cell(&table->columns[i], row);
        add_cell(table, i, cell);
    }
}

/* Returns the next row's first cell. */
static const char *print_row(const struct output_table *table, const char *cell)
{
    g_autoptr(GString) line = g_string_new(NULL);
    for (size_t i = 0; table->columns[i].title; i++, cell += strlen(cell) + 1) {
        int gap = table->widths[i] - width_of(cell),
            before = table->columns[i].style == COLUMN_TEXT ? 0 : gap;
        g_string_append_printf(line, "%*s%s%*s  ", before, "", cell, gap - before, "");
    }
    puts(g_strchomp(line->str));
    return cell;
}

void output_table_end(struct output_table *table)
{
    for (const char *cell = table->cells->str; cell < table->cells->str + table->cells->len;)
        cell = print_row(table, cell);
    g_string_free(table->cells, TRUE);
    g_free(table->widths);
    g_free(table);
}

void output_table(const struct column *columns, const json_t *rows)
{
    struct output_table *table = output_table_begin(columns);
    for (size_t i = 0; i < json_array_size(rows); i++)
        output_table_add(table, json_array_get(rows, i));
    output_table_end(table);
}

static void print_csv_text(const char *raw)
{
    g_autofree char *printable = log_printable(raw);
    g_autoptr(GString) text = g_string_new(printable);
    char first = printable[strspn(printable, " ")];
    if (first && strchr("=+-@", first))
        g_string_prepend_c(text, '\''); /* a spreadsheet would take it for a formula */
    const char *quote = strpbrk(text->str, ",;\"") ? "\"" : "";
    g_string_replace(text, "\"", "\"\"", 0);
    printf("%s%s%s", quote, text->str, quote);
}

void output_csv(const json_t *cells)
{
    for (size_t i = 0; i < json_array_size(cells); i++) {
        const json_t *cell = json_array_get(cells, i);
        if (i)
            putchar(',');
        if (json_is_string(cell))
            print_csv_text(json_string_value(cell));
        else if (json_is_number(cell))
            printf("%.15g", json_number_value(cell));
    }
    putchar('\n');
}

struct output_notes *output_notes_begin(void)
{
    struct output_notes notes = {g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                                 g_ptr_array_new_with_free_func(g_free)};
    return g_memdup2(&notes, sizeof notes);
}

void output_notes_add(struct output_notes *notes, const json_t *task)
{
    const char *name = values_get_text(task, "task", ""), *ran_on = values_get_text(task, "ran_on", NULL);
    const char *reason = values_get_text(task, "gpu_unknown", NULL);
    if (reason && g_hash_table_add(notes->said, g_strdup(reason)))
        g_ptr_array_add(notes->lines,
                        g_strdup_printf("GPU time is unavailable for %s and any like it: %s", name, reason));
    /* One that has just started may yet launch its first kernel. */
    const char *note = values_get_real(task, "ended") > 0 ? values_get_text(task, "gpu_note", NULL) : NULL;
    if (note && g_hash_table_add(notes->said, g_strdup(note)))
        g_ptr_array_add(
            notes->lines,
            g_strdup_printf("GPU time is not from the library alone for %s and any like it: %s", name, note));
    if (ran_on)
        g_ptr_array_add(notes->lines, g_strdup_printf("%s was given %s, but its application used %s", name,
                                                      values_get_text(task, "device_id", ""), ran_on));
}

void output_notes_end(struct output_notes *notes)
{
    for (unsigned i = 0; i < notes->lines->len; i++)
        output_line("%s", (const char *)notes->lines->pdata[i]);
    g_hash_table_unref(notes->said);
    g_ptr_array_unref(notes->lines);
    g_free(notes);
}

void output_task_notes(const json_t *tasks)
{
    struct output_notes *notes = output_notes_begin();
    for (size_t i = 0; i < json_array_size(tasks); i++)
        output_notes_add(notes, json_array_get(tasks, i));
    output_notes_end(notes);
}
