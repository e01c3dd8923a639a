/* Acts on the outlook: marks tasks at risk, gives back hopeless ones, and decides whom to contact and why
 * not. */
#pragma once

#include "client/sources/boinc/internal.h"

/* Gives back tasks and starts contacts. Returns the seconds until it should be called again. */
double steer_projects(struct boinc_client *client);
