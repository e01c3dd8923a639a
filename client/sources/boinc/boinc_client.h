/* The daemon as a BOINC client: what all projects share, which is the HTTP client, the host's description and
 * the timer that steers them. It is there even while no project is. */
#pragma once

#include <glib.h>

#include "client/core/services.h"

struct boinc_project;

/* A module, which sets services->boinc. It starts before any project opens, and stops after the last
 * has closed. */
void *boinc_client_start(struct services *services, GError **error);
void boinc_client_stop(void *module);

void boinc_client_add(struct boinc_client *client, struct boinc_project *project);
void boinc_client_remove(struct boinc_client *client, struct boinc_project *project);

/* Steers again soon, if there is a project. */
void boinc_client_wake(struct boinc_client *client);

/* How many more bytes may be downloaded to a disk that has `available`. */
double boinc_client_disk_room(const struct boinc_client *client, double available);
