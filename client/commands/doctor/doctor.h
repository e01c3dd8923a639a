/* `pulsard doctor`: checks that only read, and whose findings each say what to do. */
#pragma once

#include <jansson.h>

#include "client/commands/command.h"
#include "client/core/services.h"

enum finding_level { FINDING_OK, FINDING_WARNING, FINDING_PROBLEM };

struct exam {
    struct services services; /* a loop, a pool, the settings and the state's path; nothing else */
    const char *root;         /* stands for / above /dev, /proc and /sys; "" but in tests */
    json_t *status;           /* as /api/status, or NULL if the state is out of reach */
    json_t *listing;          /* {devices, problems}: the daemon's if one runs, since its view counts */
    json_t *findings;
};

/* `check` is a word for scripts; `subject` is a card, a file or a project; `advice` is NULL if all is well.
 */
void doctor_find(struct exam *exam, enum finding_level level, const char *check, const char *subject,
                 const char *advice, const char *format, ...) G_GNUC_PRINTF(6, 7);

/* From the bus to the libraries: whatever keeps a card from being listed at all. */
void doctor_check_access(struct exam *exam);

/* The cards that are listed: their back ends, and their sensors. */
void doctor_check_cards(struct exam *exam);

void doctor_check_projects(struct exam *exam);
