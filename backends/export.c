/* The one symbol that a module exports: its methods, each followed by a return to the default floating-point
 * environment. Any call into a driver may load a library that turns on flush-to-zero for the calling thread,
 * and our statistics need the subnormal numbers. */
#include <fenv.h>

#include "backends/backend.h"

BACKEND_EXPORT struct backend pulsard_backend;

#define GUARDED(type, method, parameters, arguments)                                                         \
    static type guarded_##method parameters                                                                  \
    {                                                                                                        \
        type result = backend_methods.method arguments;                                                      \
        fesetenv(FE_DFL_ENV);                                                                                \
        return result;                                                                                       \
    }

/* clang-format off */
GUARDED(GArray *, list, (GError **error), (error))
GUARDED(struct device *, open, (uint32_t index, const struct device_options *options, GError **error),
        (index, options, error))
GUARDED(struct job *, job_create, (struct device *device, const struct job_spec *spec, GError **error),
        (device, spec, error))
GUARDED(bool, enqueue, (struct job *job, const struct batch *batch, GError **error), (job, batch, error))
GUARDED(bool, finish, (struct device *device, enum sync_mode sync, struct outcome *outcome, GError **error),
        (device, sync, outcome, error))
GUARDED(const float *, read_series, (struct job *job, GError **error), (job, error))
/* clang-format on */

static void guarded_close(struct device *device)
{
    backend_methods.close(device);
    fesetenv(FE_DFL_ENV);
}

static void guarded_job_destroy(struct job *job)
{
    backend_methods.job_destroy(job);
    fesetenv(FE_DFL_ENV);
}

/* It runs after the constructors of the libraries that the module needs. */
__attribute__((constructor)) static void export_methods(void)
{
    fesetenv(FE_DFL_ENV);
    pulsard_backend = backend_methods;
    pulsard_backend.list = guarded_list;
    pulsard_backend.open = guarded_open;
    pulsard_backend.close = guarded_close;
    pulsard_backend.job_create = guarded_job_create;
    pulsard_backend.job_destroy = guarded_job_destroy;
    pulsard_backend.enqueue = guarded_enqueue;
    pulsard_backend.finish = guarded_finish;
    pulsard_backend.read_series = guarded_read_series;
}
