/* What PRESTO's prepfold and PulsarX's psrfold_fil need to fold the signals in raw data. */
#pragma once

#include "common/kind.h"
#include "workunits/astronomy/sift.h"

extern const struct kind handover_script_kind, handover_candfile_kind;

struct handover {
    GString *script;   /* a shell script, with a prepfold command for each signal */
    GString *candfile; /* for psrfold_fil --candfile */
};

/* Reads the headers of the signals' series. A signal that a program could not fold gets a comment that says
 * why. */
struct handover handover_make(const GArray *signals);
void handover_clear(struct handover *handover);

/* For g_auto(Handover). */
typedef struct handover Handover;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Handover, handover_clear)
