#include "client/devices/probe.h"

#include <sys/mman.h>
#include <unistd.h>

#include "client/base/child.h"
#include "client/base/timer.h"
#include "client/core/search_program.h"
#include "client/core/services.h"
#include "client/settings/settings.h"
#include "common/error.h"
#include "common/last_words.h"
#include "common/log.h"

/* Well above the limit that the child itself sets on each API. */
#define TIMEOUT_S 120

struct probe {
    struct child *child;
    struct timer *limit;
    int output, errors; /* files in memory */
    probe_fn *done;
    void *data;
};

static void on_listed(int status, void *data)
{
    struct probe *probe = data;
    lseek(probe->output, 0, SEEK_SET);
    json_auto_t *listing = json_loadfd(probe->output, 0, NULL);
    g_autoptr(GError) error = NULL;
    g_autofree char *said = last_words(probe->errors);
    if (*said)
        log_debug("the search for devices said%s", said);
    if (!json_is_array(json_object_get(listing, "devices"))) {
        g_autofree char *how = child_describe_status(status);
        error_set(&error, ERROR_DEVICE, "pulsard-search gave no list of devices, and ended with %s%s", how,
                  said);
    }
    probe->done(error ? NULL : listing, error, probe->data);
}

static void on_limit(void *data)
{
    struct probe *probe = data;
    g_autoptr(GError) error = NULL;
    error_set(&error, ERROR_DEVICE, "pulsard-search gave no list of devices in %d s", TIMEOUT_S);
    probe->done(NULL, error, probe->data);
}

static char **command_line(const struct services *services)
{
    g_autoptr(GStrvBuilder) words = search_program_command(services, "--list-devices");
    if (settings_real(services->settings, "min_cuda_capability", NULL) > 0) {
        g_autofree char *least =
            g_strdup_printf("%.1f", settings_real(services->settings, "min_cuda_capability", NULL));
        g_strv_builder_add_many(words, "--min-cuda-capability", least, NULL);
    }
    /* A flag holds for every card, so the other APIs need not even be loaded. */
    const char *backend = settings_text(services->settings, "backend", NULL);
    if (g_str_has_prefix(settings_origin(services->settings, "backend", NULL), "--"))
        g_strv_builder_add_many(words, "--backend", backend, NULL);
    return g_strv_builder_end(words);
}

struct probe *probe_start(const struct services *services, probe_fn *done, void *data, GError **error)
{
    struct probe *probe = g_new(struct probe, 1);
    *probe = (struct probe){.limit = timer_new(services->base, on_limit, probe), .done = done, .data = data};
    probe->output = memfd_create("devices", MFD_CLOEXEC);
    probe->errors = memfd_create("errors", MFD_CLOEXEC);
    if (probe->output < 0 || probe->errors < 0) {
        error_system(error, "cannot look for devices");
        probe_destroy(probe);
        return NULL;
    }
    g_auto(GStrv) argv = command_line(services);
    probe->child = child_spawn(services->base, argv, probe->output, STDOUT_FILENO, probe->errors, on_listed,
                               probe, error);
    if (!probe->child) {
        probe_destroy(probe);
        return NULL;
    }
    timer_set(probe->limit, TIMEOUT_S);
    return probe;
}

void probe_destroy(struct probe *probe)
{
    child_destroy(probe->child);
    timer_destroy(probe->limit);
    close(probe->output);
    close(probe->errors);
    g_free(probe);
}
