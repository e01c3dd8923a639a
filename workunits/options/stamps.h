/* What a submitted task's files were like when it was queued, so that it never searches others instead. */
#pragma once

#include <jansson.h>

#include "workunits/options/options.h"

/* Takes one submission's stamps, looking at each file once. It reads a bounded number of bytes in all. */
struct stamper;
struct stamper *stamper_new(void);
void stamper_free(struct stamper *stamper);

typedef struct stamper Stamper;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Stamper, stamper_free)

/* The stamps of a series with its .inf, a bank, a zap list and known pulsars; the last three may be NULL.
 * Gives a reference. */
json_t *stamps_take(struct stamper *stamper, const char *series, const char *bank, const char *zap_list,
                    const char *known);

/* Fails with ERROR_IO if one of the first pair's files is another by now. One that is or was missing passes,
 * and so do NULL stamps. */
bool stamps_check(const json_t *stamps, const struct options *options, GError **error);
