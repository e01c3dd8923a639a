#include "client/commands/output.h"

#include <stdio.h>
#include <string.h>

#include "client/core/values.h"
#include "common/log.h"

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
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    putchar('\n');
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

/* A NULL row is the titles. */
static void print_row(const struct column *columns, const int *widths, const json_t *row)
{
    g_autoptr(GString) line = g_string_new(NULL);
    for (size_t i = 0; columns[i].title; i++) {
        g_autofree char *cell = row ? format_cell(&columns[i], row) : g_strdup(columns[i].title);
        int gap = widths[i] - width_of(cell), before = columns[i].style == COLUMN_TEXT ? 0 : gap;
        g_string_append_printf(line, "%*s%s%*s  ", before, "", cell, gap - before, "");
    }
    puts(g_strchomp(line->str));
}

void output_table(const struct column *columns, const json_t *rows)
{
    g_autoptr(GArray) widths = g_array_new(FALSE, FALSE, sizeof(int));
    for (const struct column *column = columns; column->title; column++) {
        int width = width_of(column->title);
        for (size_t i = 0; i < json_array_size(rows); i++) {
            g_autofree char *cell = format_cell(column, json_array_get(rows, i));
            width = MAX(width, width_of(cell));
        }
        g_array_append_val(widths, width);
    }
    print_row(columns, (int *)widths->data, NULL);
    for (size_t i = 0; i < json_array_size(rows); i++)
        print_row(columns, (int *)widths->data, json_array_get(rows, i));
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

void output_task_notes(const json_t *tasks)
{
    g_autoptr(GHashTable) said = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < json_array_size(tasks); i++) {
        const json_t *task = json_array_get(tasks, i);
        const char *name = values_get_text(task, "task", ""), *ran_on = values_get_text(task, "ran_on", NULL);
        const char *reason = values_get_text(task, "gpu_unknown", NULL);
        if (reason && g_hash_table_add(said, (char *)reason))
            output_line("GPU time is unavailable for %s and any like it: %s", name, reason);
        if (ran_on)
            output_line("%s was given %s, but its application used %s", name,
                        values_get_text(task, "device_id", ""), ran_on);
    }
}
