/* What the files behind workunit.h share: workunit.c loads, passes.c makes each pass's series and the result,
 * and progress.c keeps the hits and the checkpoints. */
#pragma once

#include "workunits/input/bank.h"
#include "workunits/results/result.h"
#include "workunits/sizes.h"

enum role { INPUT, BANK, ZAP_LIST, KNOWN, OUTPUT, CHECKPOINT, ROLES };

struct workunit {
    char *name;
    char *paths[ROLES];                  /* NULL where not used */
    char *dir, *typed_name, *signedness; /* for reading the series again */
    json_t *inputs;                      /* all that the result depends on */
    struct output output;
    bool done;

    struct series series;
    bool cleaned; /* the samples have been changed for a pass */
    struct sizes sizes;
    struct bank bank;
    struct orbit_sampling sampling;
    float false_alarm;
    uint32_t box;
    GArray *zaps;             /* the zap list's; NULL without whitening */
    GArray *known;            /* struct known_pulsar; or NULL */
    GArray *zones, *replaced; /* the spec's, of this pass */
    struct job_spec spec;

    /* A search of a .dat or .tim that 0.1.0 began has these, until its pass has ended. */
    json_t *former_inputs;
    struct sizes former_sizes;
    bool is_former;

    struct findings findings;
    bool lists_changed; /* since workunit_make_way */
    bool distrusts_screen;
    uint32_t restored_templates;
    struct times restored_times;
};

const json_t *unit_inputs(const struct workunit *unit);
const struct sizes *unit_sizes(const struct workunit *unit);

/* Scales a .dat or .tim. The caller adds its name to an error. */
bool unit_normalise(struct workunit *unit, GError **error);

/* Sets the thresholds, and empties the lists. */
void unit_begin_pass(struct workunit *unit);

bool unit_load_checkpoint(struct workunit *unit, GError **error);
