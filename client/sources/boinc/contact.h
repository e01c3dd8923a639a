/* One exchange with a project's scheduler: find it, make the request's number durable, post, and pace the
 * next. */
#pragma once

#include "client/sources/boinc/internal.h"

void contact_start(struct boinc_project *project);
void contact_cancel(struct boinc_project *project);
double contact_age(const struct contact *contact);
