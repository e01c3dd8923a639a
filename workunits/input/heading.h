/* The lines above a table's first row: telling a title from a mistyped row, and finding columns by name. */
#pragma once

#include "workunits/input/table.h"

#define HEADING_ABSENT UINT_MAX

/* Where a format's columns are in the file's rows. */
struct heading_order {
    bool named; /* the line is a header, and no title or prose */
    bool moved; /* otherwise they are in the format's own order, and the rest means nothing */
    unsigned count;
    unsigned places[TABLE_COLUMN_LIMIT]; /* from 0, or HEADING_ABSENT */
};

/* Whether a line that does not start with a number is made of words. One that is mostly numbers, or whose
 * first number has a stray sign before it, is a faulty row. */
bool heading_is_wordy(const char *line);

/* Reads `line`, which may be a comment, as the names of the columns of `row`. Fails if they are out of order
 * and cannot all be placed, or name a unit that no format has. */
bool heading_find_order(struct heading_order *order, const char *line, const char *row,
                        const struct table_format *format, GError **error);
