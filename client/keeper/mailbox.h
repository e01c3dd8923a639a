/* The channels in boinc_mmap_file, through which BOINC's library hears from its client and answers. */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct mailbox;

/* NAN where the application does not say. */
struct mailbox_status {
    double fraction;
    double checkpoint_cpu_s; /* a change is the only sign of a checkpoint */
};

/* Makes the file anew, in the working folder. */
struct mailbox *mailbox_create(GError **error);
void mailbox_destroy(struct mailbox *mailbox);

/* Sends "<quit/>", "<suspend/>" and the like. False while the one before has not been taken. */
bool mailbox_command(struct mailbox *mailbox, const char *text);

void mailbox_heartbeat(struct mailbox *mailbox, double resident_bytes, double most_bytes);

/* Notices of trickles and uploads, from the application and to it. The first gives NULL if there is none, and
 * the caller frees it. The second is false while the one before has not been taken. */
char *mailbox_take_notice(struct mailbox *mailbox);
bool mailbox_give_notice(struct mailbox *mailbox, const char *text);

/* False if nothing new has come. */
bool mailbox_read_status(struct mailbox *mailbox, struct mailbox_status *status);
