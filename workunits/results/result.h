/* The final list of candidates, and the result file. */
#pragma once

#include "workunits/results/findings.h"
#include "workunits/results/output.h"
#include "workunits/workunit.h"

struct candidate {
    uint32_t bin, template_index, harmonics;
    double power; /* the sum over the root of the number of harmonics */
    double significance;
};

/* Merges the levels' lists as Einstein@Home does, most significant first and one for each bin, and returns
 * the count. */
uint32_t result_rank(const struct toplist lists[BACKEND_LEVELS], struct candidate ranked[RESULT_SIZE]);

/* What gives findings their meaning. Without `search`, which is for the "% Search:" line, the file and its
 * ranking are Einstein@Home's. */
struct result_frame {
    const struct orbit_elements *bank;
    double duration; /* of the padded series, in seconds */
    json_t *search;
};

/* Whether notable lines of this pass have found no room, or a bright signal has a list's worth of them.
 * *culprit is then the fundamental of a signal that takes up much of it. False if none may be removed. */
bool result_find_culprit(const struct findings *findings, const struct result_frame *frame,
                         struct hit *culprit);

/* Ends as output_write() does. `author` may be NULL. */
bool result_write(const struct output *output, const struct findings *findings,
                  const struct result_frame *frame, const struct result_author *author, GError **error);
