/* The volunteer's computing preferences: the latest set that a project or an account manager has sent, and
 * the override that BOINC's tools put over it. Both are kept in the state, and make the lowest layer of the
 * settings. A change is written with the other writes of the running callback. */
#pragma once

#include "client/core/api.h"
#include "client/xml/reader.h"

/* Takes `global_preferences` and `host_venue` from the <acct_mgr_reply> of the manager at `url`, once that
 * reply is trusted. Either may be absent. The preferences must be newer than ours, unless the manager is
 * `dynamic`. While a manager's are in force, those of projects are ignored. */
void web_preferences_take_manager(struct services *services, const char *url, const struct xml *reply,
                                  bool dynamic);

/* The host has left the manager, or the project, at `url`. If the preferences came from there, a manager's
 * stay until a project has newer ones, and a project's are dropped. */
void web_preferences_leave(struct services *services, const char *url);

/* Appends the <working_global_preferences> element of a request to a manager. */
void web_preferences_write_working(GString *out, const struct services *services);
