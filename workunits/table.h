/* Text files of numbers in columns, as people save them: with comments after "#" or "%", blank lines, a title
 * and a header before the first row, any kind of line end, a byte-order mark, quotes, and spaces, tabs,
 * commas or semicolons between the columns. */
#pragma once

#include <stdint.h>

#include "common/error.h"

#define TABLE_COLUMN_LIMIT 8

struct table_format {
    unsigned columns;        /* further ones are ignored */
    const char *description; /* what a row holds, for messages */
    size_t size_limit;       /* bytes */
    uint32_t row_limit;
    enum error_kind bad_row;
    /* Gets each row's finite numbers. The file and the line are added to its error. */
    bool (*take)(void *context, const double *row, GError **error);
};

bool table_read(const char *path, const struct table_format *format, void *context, GError **error);

/* The same for text in memory, which a NUL must follow. */
bool table_parse(const char *text, size_t size, const char *name, const struct table_format *format,
                 void *context, GError **error);
