/* A list of callbacks with their data. Its owner casts each function back to its true type. */
#pragma once

#include <glib.h>

typedef void observer_fn(void);

struct observer {
    observer_fn *function;
    void *data;
};

static inline GArray *observers_create(void)
{
    return g_array_new(FALSE, FALSE, sizeof(struct observer));
}

static inline void observers_add(GArray *observers, observer_fn *function, void *data)
{
    struct observer observer = {function, data};
    g_array_append_val(observers, observer);
}

static inline gboolean observers_have(const GArray *observers, struct observer observer)
{
    for (unsigned i = 0; i < observers->len; i++)
        if (g_array_index(observers, struct observer, i).function == observer.function &&
            g_array_index(observers, struct observer, i).data == observer.data)
            return TRUE;
    return FALSE;
}

static inline void observers_remove(GArray *observers, observer_fn *function, const void *data)
{
    for (unsigned i = observers->len; i-- > 0;) {
        const struct observer *observer = &g_array_index(observers, struct observer, i);
        if (observer->function == function && observer->data == data)
            g_array_remove_index(observers, i);
    }
}
