/* What the files of this folder share: one call, and the functions that answer calls. */
#pragma once

#include <jansson.h>

#include "client/core/project.h"
#include "client/core/services.h"
#include "client/xml/reader.h"
#include "client/xml/writer.h"

/* BOINC's error numbers. */
enum { RPC_NOT_FOUND = -161, RPC_HTTP_FAILED = -184, RPC_BAD_URL = -189, RPC_IN_PROGRESS = -204 };

/* Lives as long as the daemon. */
struct gui_rpc {
    struct services *services;
    char *password;
    struct evconnlistener *listener;
    GQueue connections; /* oldest first */
    struct messages *messages;
    GQueue history;    /* see history.c */
    struct http *http; /* NULL until it is needed */
    int attach_error;  /* of the latest project_attach */
    double started;    /* Unix time */
    struct {
        int open, error; /* how many have not ended, and how the latest did */
        char problem[256];
    } managing; /* the calls of acct_mgr_rpc */
};

/* A question to a project's web site, whose answer the tool polls for. */
struct inquiry {
    struct http_call *call; /* NULL unless it is under way */
    GString *answer;        /* NULL until there is one */
};

/* A connection carries one call after another, so this is both. It lasts until its call has ended, even if
 * the tool has hung up. */
struct call {
    struct gui_rpc *rpc;
    struct services *services;
    const struct xml *arguments;
    json_t *status; /* the API's, for those that ask for it */
    int variant;    /* from the table of calls */
    GString *out;   /* the reply so far */
    bool then_quit; /* the daemon stops once the reply is sent */
    struct inquiry lookup, configuration;
};

/* Each call ends with exactly one of these, now or later. The second waits until all changes are on disk. */
void call_end(struct call *call);
void call_succeed(struct call *call);
void call_fail(struct call *call, const char *message);

/* Ends the call as a POST to the JSON API ends. The reference to `body` is taken. */
void call_post(struct call *call, const char *path, json_t *body);

enum {
    CALL_OPEN = 1,   /* this machine may make it without the password */
    CALL_STATUS = 2, /* it needs call->status */
    CALL_WRITES = 4, /* it is refused while the state cannot be written */
    CALL_LOG = 8,    /* the log quotes files, so without the password it is for root and the daemon's user */
};

struct call_kind {
    const char *name;
    void (*answer)(struct call *call);
    unsigned flags;
    int variant;
};

/* calls.c. NULL if there is no such call. */
const struct call_kind *calls_find(const char *name);

/* state.c */
void state_get_all(struct call *call);
void state_get_results(struct call *call);
void state_get_projects(struct call *call);
void state_get_simple(struct call *call);
void state_get_transfers(struct call *call);
void state_get_statistics(struct call *call);

/* results.c: a project's results; with `parents`, also their applications, versions and work units. */
void results_write(GString *out, const struct services *services, const struct project *project,
                   bool active_only, bool parents);

/* machine.c */
void machine_get_disk_usage(struct call *call);

/* documents.c */
void documents_get_preferences(struct call *call);
void documents_get_override(struct call *call);
void documents_set_override(struct call *call);
void documents_get_app_config(struct call *call);
void documents_set_app_config(struct call *call);
void documents_get_project_list(struct call *call);

/* history.c: the tasks that leave the queue, from now on. */
void history_start(struct gui_rpc *rpc);
void history_stop(struct gui_rpc *rpc);
void history_get(struct call *call);

/* modes.c */
void modes_get(struct call *call);
void modes_set_run(struct call *call);
void modes_set_network(struct call *call);

/* joining.c */
void joining_get_configuration(struct call *call);
void joining_poll_configuration(struct call *call);
void joining_look_up(struct call *call);
void joining_create_account(struct call *call);
void joining_poll_lookup(struct call *call); /* also for a new account */
void joining_attach(struct call *call);
void joining_poll_attach(struct call *call);
void joining_forget(struct inquiry *inquiry);

/* managing.c */
void managing_start(struct call *call);
void managing_poll(struct call *call);
void managing_get_info(struct call *call);

/* messages.c: the latest lines of the log, from now on. */
struct messages *messages_create(void);
void messages_destroy(struct messages *messages);
void messages_get(struct call *call);
void messages_get_count(struct call *call);
void messages_get_notices(struct call *call);
