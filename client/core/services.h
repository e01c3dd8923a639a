/* What a module of the daemon may use. It is handed to each module's start function, outlives the module,
 * and holds no state of its own. All of it belongs to the event loop's thread. */
#pragma once

#include <stdbool.h>

struct services {
    struct event_base *base;
    struct pool *pool;
    struct store *store;
    struct settings *settings;
    struct queue *queue;
    struct devices *devices;
    struct run_modes *run_modes;
    struct web_preferences *web_preferences;
    struct auto_pause *auto_pause; /* NULL when offline */
    struct reload *reload;         /* NULL when offline */
    struct dispatch *dispatch;     /* NULL when offline */
    struct sensors *sensors;       /* NULL when offline */
    struct usage *usage;           /* likewise */
    struct watch *watch;           /* likewise */
    struct monitor *monitor;       /* NULL when offline */
    struct boinc_client *boinc;    /* likewise */
    struct manager *manager;       /* likewise */
    const char *http_address;      /* where the dashboard is being served, or NULL */
    const char *state_dir;         /* absolute */
    const char *trace_path;        /* run --trace, or NULL */
    unsigned open_requests;        /* of the API, not yet answered */
    bool state_checked;            /* this process has read the whole database for damage already */
    bool store_only;               /* offline, with no `queue`, `run_modes` or `web_preferences` */
    bool until_idle;               /* run --until-idle */
    bool watch_only;               /* `pulsard watch`: no card is used, and no source is opened */
    bool offline; /* a command holds the state for a moment: nothing runs, and no source is opened */
};
