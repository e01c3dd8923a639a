/* Whom a search of one's own answers to: a person at a command line, or a BOINC client. */
#pragma once

#include "workunits/workunit.h"

enum face_request { FACE_GO_ON, FACE_SUSPEND, FACE_STOP };

struct face {
    /* Called several times a second, with the finished part of the whole bundle. */
    enum face_request (*poll)(struct face *face, double fraction);
    /* True means that `checkpointed` is called next, if the checkpoint could be written. */
    bool (*wants_checkpoint)(struct face *face);
    void (*checkpointed)(struct face *face);
    /* Something is about to be logged, or the search is over. May be NULL. */
    void (*make_room)(struct face *face);
    struct result_author author;
};

/* Each runs the search that the options name, and returns the exit code. */
int terminal_main(struct options *options, char *const *argv);
int slot_main(struct options *options, char *const *argv);

/* Whether the working directory is a slot that a BOINC client has prepared. */
bool slot_is_here(void);
