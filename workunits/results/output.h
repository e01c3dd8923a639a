/* The file that is to hold one search's result. Nothing else there passes for that result, or is replaced. */
#pragma once

#include "workunits/results/resultfile.h"

struct output {
    const char *path;
    bool logical; /* a BOINC client has given the name to this task alone */
    char mark[RESULTFILE_MARK_LENGTH + 1];
};

enum output_state {
    OUTPUT_FREE,
    OUTPUT_DONE,     /* it holds this search's result, durably */
    OUTPUT_UNMARKED, /* it holds a result, and only searching can tell whose */
    OUTPUT_TAKEN,
};

/* `search` is a JSON value that differs whenever the result could. */
void output_set_mark(struct output *output, const json_t *search);

/* Sets the error for OUTPUT_TAKEN alone. */
enum output_state output_examine(const struct output *output, GError **error);

/* Succeeds once the file durably holds this result, or one that agrees with it. If it holds something else,
 * the result is kept beside it, as the error tells. */
bool output_write(const struct output *output, const struct resultfile *result, GError **error);
