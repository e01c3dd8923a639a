/* The final list of candidates, and the result file. */
#pragma once

#include "workunits/results/output.h"
#include "workunits/results/toplist.h"
#include "workunits/workunit.h"

struct candidate {
    uint32_t bin, template_index, harmonics;
    double power; /* the sum over the root of the number of harmonics */
    double significance;
};

/* Merges the levels' lists, most significant first and one for each bin, and returns the count. */
uint32_t result_rank(const struct toplist lists[BACKEND_LEVELS], struct candidate ranked[RESULT_SIZE]);

/* Ends as output_write() does. `duration` is the padded series', in seconds; `author` may be NULL. Without
 * `search`, which is borrowed for the "% Search:" line, the file and its ranking are Einstein@Home's. */
bool result_write(const struct output *output, const struct toplist lists[BACKEND_LEVELS],
                  const struct orbit_elements *bank, double duration, json_t *search,
                  const struct result_author *author, GError **error);
