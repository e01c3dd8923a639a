#include "client/core/choices.h"

#include "client/store/store.h"

json_t *choices_load(struct store *store, const char *name, GError **error)
{
    json_auto_t *rows = store_query_now(store, "SELECT data AS data_json FROM choices WHERE name = ?",
                                        json_pack("[s]", name), error);
    json_t *choices = json_array_get(json_array_get(rows, 0), 0);
    if (json_is_array(choices))
        return json_incref(choices);
    return rows ? json_array() : NULL;
}

void choices_save(struct store *store, const char *name, json_t *choices)
{
    store_write(store, "INSERT OR REPLACE INTO choices (name, data) VALUES (?, ?)",
                json_pack("[sO]", name, choices));
}
