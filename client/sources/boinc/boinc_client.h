/* What all projects share: the HTTP client, the host's description, and the timer that steers them. */
#pragma once

#include "client/sources/boinc/internal.h"

struct boinc_client *boinc_client_join(struct services *services, struct boinc_project *project);
void boinc_client_leave(struct boinc_client *client, struct boinc_project *project);

/* Steers again soon. */
void boinc_client_wake(struct boinc_client *client);

/* How many more bytes may be downloaded to a disk that has `available`. */
double boinc_client_disk_room(const struct boinc_client *client, double available);
