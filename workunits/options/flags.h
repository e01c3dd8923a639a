/* Command lines as GNU getopt_long reads them, driven by a table. getopt_long itself keeps global state, and
 * GOption knows neither "-A0.08" nor abbreviations. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stddef.h>

/* With the type of the field that each one sets. */
enum flag_type {
    FLAG_SWITCH, /* bool */
    FLAG_TEXT,   /* char *, allocated */
    FLAG_LIST,   /* GPtrArray * of allocated strings, which must exist */
    FLAG_FLOAT,  /* float */
    FLAG_DOUBLE, /* double */
    FLAG_INT,    /* int32_t, or uint32_t */
    FLAG_CUSTOM, /* whatever `take` does */
};

/* A table ends with a flag that has no name. If that is a FLAG_LIST, it takes the words that are no flags. */
struct flag {
    char letter; /* or 0. Only flags with a letter may be abbreviated, so that new ones break no script */
    const char *name;
    const char *value; /* for the help, as in "FILE"; NULL if it takes none. "a|b" allows only those words */
    const char *help;  /* NULL hides it */
    enum flag_type type;
    size_t offset;
    double least, most; /* for numbers */
    unsigned given;     /* bits to report if it occurs */
    bool (*take)(void *target, const char *value, GError **error);
};

struct flags_report {
    unsigned given;
    bool unknown; /* the failure was a flag that the table lacks */
};

/* Sets fields of `target` from `args`, which ends with NULL. Underscores in long names count as hyphens.
 * Fails with ERROR_VALUE, or with the error of a `take`. */
bool flags_parse(const struct flag *table, const char *const *args, void *target, struct flags_report *report,
                 GError **error);

/* A line for each flag. The caller frees it. */
char *flags_help(const struct flag *table);
