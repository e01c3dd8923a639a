/* The volunteer's computing preferences: the latest that a project or an account manager has sent, which are
 * kept in the state, and the override, which is a file in the state folder. They make the lowest layer of the
 * settings. A change is written with the other writes of the running callback. */
#pragma once

#include "client/core/api.h"
#include "client/xml/reader.h"

/* For start-up; it sets services->web_preferences. A mistake in the override's file is only a warning. */
bool web_preferences_load(struct services *services, GError **error);
void web_preferences_destroy(struct web_preferences *preferences);

/* Takes a <scheduler_reply>'s preferences if they are newer than ours, and its venue if ours are from that
 * project. `now` is the server's Unix time. */
void web_preferences_take_project(struct services *services, const char *url, const struct xml *reply,
                                  double now);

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

/* Takes what preferences_load_override() gave, with the reference. After a `mistake` the old one stays. */
void web_preferences_take_override(struct services *services, json_t *override, const GError *mistake);

/* Sets as in client/boinc/preferences.h, which the caller owns: those in effect, with the settings over them;
 * those that were sent for this host's venue; and the override. The last two are NULL if there are none. */
json_t *web_preferences_working(const struct services *services);
json_t *web_preferences_sent(const struct services *services);
json_t *web_preferences_override(const struct services *services);

/* Whether some were sent, and are followed. */
bool web_preferences_hold(const struct services *services);

/* Sets the status's `preferences`. */
void web_preferences_describe(const struct services *services, json_t *status);

/* Takes the text of a stock client's global_prefs.xml, if that is newer than ours. */
void web_preferences_route(struct api_request *request);
