/* A result as its file has it: reading, writing, and merging the results of a bank's parts. */
#pragma once

#include <jansson.h>

#include "backends/orbit_prepare.h"

#define RESULT_SIZE 100
#define RESULTFILE_VERSION 1
#define RESULTFILE_SIZE_LIMIT ((size_t)1 << 20)
#define RESULTFILE_END "%DONE%"

/* A mark is a digest of all that a result depends on. It ends this line of the header, after a plus sign, so
 * that the file keeps the six lines of Einstein@Home's, and the line its 40 characters. */
#define RESULTFILE_PROGRAM "% ERP git id: " PACKAGE_NAME "-"
#define RESULTFILE_MARK_LENGTH 16

struct result_line {
    double frequency; /* Hz */
    struct orbit_elements orbit;
    double power; /* the sum over the root of the number of harmonics */
    double significance;
    uint32_t harmonics;
};

struct resultfile {
    char *header;   /* its comment lines, but for the next */
    json_t *search; /* what the "% Search:" line tells, as docs/search.md lists; NULL for Einstein@Home's
                       series */
    uint32_t count;
    struct result_line lines[RESULT_SIZE]; /* as resultfile_put_fundamental_first() leaves them */
};

/* Refuses whatever no search would write. Clear it in either case. */
bool resultfile_read(struct resultfile *result, const char *path, GError **error);
bool resultfile_write(const struct resultfile *result, const char *path, GError **error);
void resultfile_clear(struct resultfile *result);

/* Where the mark starts in a result's text or header, or NULL. */
char *resultfile_find_mark(const char *text);

/* A number of the "% Search:" line, or NAN. */
double resultfile_number(const struct resultfile *result, const char *key);

/* The sum of the line's powers. */
double resultfile_sum(const struct result_line *line);

/* The lines must be in order of significance. If the first is a harmonic or subharmonic of a later one, that
 * moves before it. */
void resultfile_put_fundamental_first(struct resultfile *result);

/* Whether both tell of one series and the same flags, with whichever templates. */
bool resultfile_same_search(const struct resultfile *a, const struct resultfile *b);

/* Makes `result` what one search of its templates and then the part's would have given. */
void resultfile_merge(struct resultfile *result, const struct resultfile *part);

/* For g_auto(ResultFile). */
typedef struct resultfile ResultFile;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ResultFile, resultfile_clear)
