/* Which format a series has, as its name tells. Opens no file, so the daemon uses it too. */
#pragma once

#include <glib.h>
#include <stdbool.h>

enum format {
    FORMAT_UNKNOWN,
    FORMAT_BIN4,    /* Einstein@Home's, with 4-bit samples */
    FORMAT_BINARY,  /* the same with 8 bits */
    FORMAT_PRESTO,  /* .dat, with an .inf beside it */
    FORMAT_SIGPROC, /* .tim; also .fil, which the reader refuses unless it has one channel */
};

/* A name that ends in .dat, .tim or .fil is that; otherwise .binary or .bin4 may be anywhere in it. */
enum format formats_of(const char *name);

/* Whether a file met in a folder is a series. The name must end as one does. */
bool formats_is_series(const char *name);

/* Einstein@Home's files have other defaults, and another resampler, than an astronomer's. */
bool formats_is_einstein(enum format format);

/* The file that must travel with a series: NAME.inf for NAME.dat, and otherwise NULL. The caller frees it. */
char *formats_companion(const char *name);

/* Whether `name` ends in `suffix`, in either case. */
bool formats_has_suffix(const char *name, const char *suffix);
