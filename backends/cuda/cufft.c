/* cuFFT, which is not part of the driver, and so is loaded only when a length needs it. */

#include <cufft.h>
#include <dlfcn.h>

#include "backends/cuda/context.h"
#include "common/error.h"

const char gpu_library_name[] = "cuFFT";

struct gpu_fft {
    __typeof__(cufftPlan1d) *plan;
    __typeof__(cufftSetStream) *set_stream;
    __typeof__(cufftExecC2C) *execute;
    __typeof__(cufftDestroy) *destroy;
    cufftHandle handle;
    cufftComplex *points;
};

/* CUDA 13's cuFFT is version 12, and needs that driver and a capability of 7.5; CUDA 12's is version 11. */
static bool load(const struct gpu *gpu, struct gpu_fft *fft)
{
    bool newest = gpu->driver.version >= 13000 && gpu->capability >= 75;
    void *library = newest ? dlopen("libcufft.so.12", RTLD_NOW | RTLD_LOCAL) : NULL;
    if (!library)
        library = dlopen("libcufft.so.11", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return false;
    fft->plan = dlsym(library, "cufftPlan1d");
    fft->set_stream = dlsym(library, "cufftSetStream");
    fft->execute = dlsym(library, "cufftExecC2C");
    fft->destroy = dlsym(library, "cufftDestroy");
    return fft->plan && fft->set_stream && fft->execute && fft->destroy;
}

static bool check(cufftResult result, const char *action, GError **error)
{
    enum error_kind kind = result == CUFFT_ALLOC_FAILED   ? ERROR_DEVICE_MEMORY
                           : result == CUFFT_INVALID_SIZE ? ERROR_UNSUPPORTED
                                                          : ERROR_DEVICE;
    return result == CUFFT_SUCCESS || error_set(error, kind, "%s: cuFFT error %d", action, result);
}

/* On a full card, planning may also fail with an internal error. A plan takes up to eight times the data, and
 * some room for its code. */
static bool lacks_room(struct gpu *gpu, uint32_t points)
{
    g_autoptr(GError) error = NULL;
    gpu_free(gpu, gpu_allocate(gpu, 8 * sizeof(cufftComplex) * points + (64U << 20), &error));
    return error && error_kind(error) == ERROR_DEVICE_MEMORY;
}

bool gpu_fft_run_aside(struct gpu *gpu, struct gpu_fft *fft, GError **error)
{
    const char *action = "transforming";
    return context_enter(gpu, error) && check(fft->set_stream(fft->handle, gpu->aside), action, error) &&
           check(fft->execute(fft->handle, fft->points, fft->points, CUFFT_FORWARD), action, error) &&
           CHECK(gpu, cuStreamSynchronize(gpu->aside), action, error) &&
           check(fft->set_stream(fft->handle, gpu->lanes[0]), action, error);
}

struct gpu_fft *gpu_fft_create(struct gpu *gpu, uint32_t points, struct gpu_buffer *buffer, GError **error)
{
    g_autofree struct gpu_fft *fft = g_new0(struct gpu_fft, 1);
    const char *action = "planning the transform";
    fft->points = (cufftComplex *)buffer;
    if (!load(gpu, fft)) {
        error_set(error, ERROR_UNSUPPORTED,
                  "a padded length of %u needs cuFFT here, and no libcufft.so that suits this card and "
                  "driver was found",
                  2 * points);
        return NULL;
    }
    if (!context_enter(gpu, error))
        return NULL;
    cufftResult result = fft->plan(&fft->handle, (int)points, CUFFT_C2C, 1);
    if (result == CUFFT_INTERNAL_ERROR && lacks_room(gpu, points))
        result = CUFFT_ALLOC_FAILED;
    if (!check(result, action, error))
        return NULL;
    if (gpu_fft_run_aside(gpu, fft, error))
        return g_steal_pointer(&fft);
    fft->destroy(fft->handle);
    return NULL;
}

void gpu_fft_destroy(struct gpu *gpu, struct gpu_fft *fft)
{
    context_enter(gpu, NULL);
    fft->destroy(fft->handle);
    g_free(fft);
}

void gpu_fft_run(struct gpu *gpu, struct gpu_fft *fft)
{
    if (!gpu->failure && check(fft->execute(fft->handle, fft->points, fft->points, CUFFT_FORWARD),
                               "transforming", &gpu->failure))
        queue_mark(gpu, gpu_library_name, 0, false);
}
