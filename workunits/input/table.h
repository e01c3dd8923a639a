/* Text files of numbers in columns, as people save them: with comments after "#" or "%", blank lines, a title
 * and a header before the first row, any kind of line end, a byte-order mark, quotes, and spaces, tabs,
 * commas or semicolons between the columns. A header may give the columns another order. */
#pragma once

#include <stdint.h>

#include "common/error.h"

#define TABLE_COLUMN_LIMIT 5

struct table_row {
    size_t line;
    char tag;       /* or 0 */
    unsigned count; /* of the finite numbers that it begins with */
    double values[TABLE_COLUMN_LIMIT];
};

struct table_name {
    const char *pattern; /* a regular expression for what a header may call the column, in any case */
    double usual;        /* its value where a header names only later ones */
};

struct table_format {
    unsigned columns;        /* the least; further ones may be anything */
    const char *description; /* what a row holds, for messages */
    size_t size_limit;       /* bytes */
    uint32_t row_limit;
    enum error_kind bad_row;
    /* The file and the line are added to its error. */
    bool (*take)(void *context, const struct table_row *row, GError **error);
    /* Rows may begin with a B, as in PRESTO's zap lists. Its rows "P name harmonics" come with no numbers. */
    bool has_tags;
    /* If set, it is told how many rows there are before any is taken. */
    bool (*reserve)(void *context, uint32_t rows, const char *name, GError **error);
    const struct table_name *names; /* TABLE_COLUMN_LIMIT of them, or NULL */
    const char *units;              /* with `names`, for messages */
};

/* A file's text after any byte-order mark, which `bytes` from file_read owns; NULL if it is not text. */
const char *table_text(GBytes *bytes, const char *name, enum error_kind kind, GError **error);

/* Where the next line starts, or the text ends. */
const char *table_next_line(const char *line);

bool table_read(const char *path, const struct table_format *format, void *context, GError **error);

/* The same for text in memory, which a NUL must follow. */
bool table_parse(const char *text, size_t size, const char *name, const struct table_format *format,
                 void *context, GError **error);
