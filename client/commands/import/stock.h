/* What is worth taking from a stock client's data folder. Nothing here writes to that folder. */
#pragma once

#include <jansson.h>

#include "client/boinc/records.h"
#include "client/commands/import/standing.h"

struct stock_account {
    char *url, *key;
    char *dir;        /* its folder there */
    GPtrArray *files; /* the names of the volunteer's files in it, app_info.xml last */
};

/* An <exclude_gpu>, or one of the <ignore_..._dev> options. */
struct stock_exclusion {
    char *url, *app;              /* NULL for all */
    enum boinc_resource resource; /* BOINC_CPU for any vendor */
    int number;                   /* -1 for all */
};

struct stock {
    GPtrArray *accounts, *exclusions;
    struct xml *state, *config; /* client_state.xml and cc_config.xml, or NULL */
    const struct xml *options;  /* in the second */
    struct standing *standing;
    bool uses_gpus;
};

/* NULL if any file that matters has a mistake. `error` must not be NULL. */
struct stock *stock_read(const char *dir, GError **error);
void stock_free(struct stock *stock);

typedef struct stock Stock;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Stock, stock_free)
