/* Whom a search of one's own answers to: a person at a command line, or a BOINC client. */
#pragma once

#include "workunits/workunit.h"

enum frontend_request { FRONTEND_GO_ON, FRONTEND_SUSPEND, FRONTEND_STOP };

struct frontend {
    /* Called several times a second, with the finished part of the whole bundle. */
    enum frontend_request (*poll)(struct frontend *frontend, double fraction);
    /* True means that `checkpointed` is called next, if the checkpoint could be written. */
    bool (*wants_checkpoint)(struct frontend *frontend);
    void (*checkpointed)(struct frontend *frontend);
    /* Something is about to be logged, or the search is over. May be NULL. */
    void (*make_room)(struct frontend *frontend);
    struct result_author author;
};

/* Each runs the search that the options name, and returns the exit code. */
int terminal_main(struct options *options, char *const *argv);
int slot_main(struct options *options, char *const *argv);

/* Whether the working directory is a slot that a BOINC client has prepared. */
bool slot_is_here(void);
