/* A result as its file has it: reading, writing, and merging the results of a bank's parts. */
#pragma once

#include <jansson.h>

#include "backends/orbit_prepare.h"

#define RESULT_SIZE 100   /* lines, of any significance above the threshold */
#define RESULT_LIMIT 5000 /* lines, for a .dat or .tim, if the others are notable */
#define RESULTFILE_VERSION 2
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
    struct result_line *lines; /* owned; as resultfile_put_fundamental_first() leaves them */
};

/* Refuses whatever no search would write. Clear it in either case. */
bool resultfile_read(struct resultfile *result, const char *path, GError **error);
bool resultfile_write(const struct resultfile *result, const char *path, GError **error);
void resultfile_clear(struct resultfile *result);

/* Where the mark starts in a result's text or header, or NULL. */
char *resultfile_find_mark(const char *text);

/* A number of the "% Search:" line, or NAN. */
double resultfile_number(const struct resultfile *result, const char *key);

/* The significance from which a line is notable: noise gives only some tens of those in so many sums. */
double resultfile_notable(double sums);

/* The lines must be in order of significance. Drops those that have no room, and notes down to which
 * significance the list is whole. Lines under `cut`, which may be 0, are known to be missing already. */
void resultfile_trim(struct resultfile *result, double cut);

/* The significance under which lines above the threshold may be missing, or 0 if none is. */
double resultfile_cut(const struct resultfile *result);

/* Notes that the signal at this frequency was taken out of the series before the weaker lines were found. */
void resultfile_note_removed(struct resultfile *result, double frequency);

/* Whether that was noted of a frequency within `reach` of this one. */
bool resultfile_has_removed(const struct resultfile *result, double frequency, double reach);

/* The sum of the line's powers. */
double resultfile_sum(const struct result_line *line);

/* The lines must be in order of significance. If the first is a harmonic or subharmonic of a later one, that
 * moves before it. */
void resultfile_put_fundamental_first(struct resultfile *result);

/* Whether both tell of one series and the same flags, with whichever templates. */
bool resultfile_same_search(const struct resultfile *a, const struct resultfile *b);

/* Makes `result` what one search of its templates and then the part's would have given. Where signals
 * were removed, each part has fitted them by itself, so the powers of the others differ a little. */
void resultfile_merge(struct resultfile *result, const struct resultfile *part);

/* For g_auto(ResultFile). */
typedef struct resultfile ResultFile;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ResultFile, resultfile_clear)
