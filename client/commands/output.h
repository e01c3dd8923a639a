/* What commands print. Text from users and servers stays text, on a terminal and in a spreadsheet. */
#pragma once

#include <glib.h>
#include <jansson.h>

/* Prints a line, with its control characters replaced. */
void output_line(const char *format, ...) G_GNUC_PRINTF(1, 2);

void output_json(const json_t *value);

/* The same for an array, an element at a time. */
void output_json_element(const json_t *value, size_t index);
void output_json_end(size_t count);

/* The local date and time, to the minute. The caller frees it. */
char *output_time(double unix_time);

/* A task's `state`, or "suspended". */
const char *output_task_state(const json_t *task);

/* The cells of a terminal that it takes. */
int output_width(gunichar character);

enum column_style { COLUMN_TEXT, COLUMN_COUNT, COLUMN_FIGURE, COLUMN_PERCENT };

struct column {
    const char *title;
    const char *key; /* in each row's object */
    enum column_style style;
};

/* An array of objects in aligned columns, which end with a NULL title. What is unknown is a dash. */
void output_table(const struct column *columns, const json_t *rows);

/* The same, a row at a time. Only the cells' text is kept, until the last call prints it and frees the table.
 */
struct output_table *output_table_begin(const struct column *columns);
void output_table_add(struct output_table *table, const json_t *row);
void output_table_end(struct output_table *table);

/* One line of CSV, from an array of strings, numbers and nulls. */
void output_csv(const json_t *cells);

/* A line for each reason why some of these tasks have no GPU time, and for each task on a wrong card. */
void output_task_notes(const json_t *tasks);

/* The same, a task at a time. The last call prints and frees them. */
struct output_notes *output_notes_begin(void);
void output_notes_add(struct output_notes *notes, const json_t *task);
void output_notes_end(struct output_notes *notes);
