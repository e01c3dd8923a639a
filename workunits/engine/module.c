#include "workunits/engine/module.h"

#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

#include "common/error.h"
#include "common/file.h"

const char *const module_names[MODULE_COUNT] = {"cuda", "opencl", "cpu"};

const char *module_title(const char *name)
{
    return strcmp(name, "cuda") == 0 ? "CUDA" : strcmp(name, "opencl") == 0 ? "OpenCL" : "the cpu back end";
}

const struct backend *module_load_file(const char *path, GError **error)
{
    void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!module) {
        error_set(error, ERROR_DEVICE, "%s", dlerror());
        return NULL;
    }
    const struct backend *backend = dlsym(module, BACKEND_SYMBOL);
    if (backend && backend->version == BACKEND_VERSION)
        return backend;
    error_set(error, ERROR_DEVICE, "%s is not a back end of this release", path);
    dlclose(module);
    return NULL;
}

const struct backend *module_load(const char *name, GError **error)
{
    static const char *const folders[] = {"backends", "../lib/pulsard"};
    for (size_t i = 0; i < G_N_ELEMENTS(folders); i++) {
        g_autofree char *relative = g_strdup_printf("%s/%s.so", folders[i], name);
        g_autofree char *path = file_beside_program(relative);
        if (access(path, F_OK) == 0)
            return module_load_file(path, error);
    }
    error_set(error, ERROR_DEVICE, "this installation was built without it (there is no %s.so)", name);
    return NULL;
}

char *module_prepare_cache(const char *given)
{
    g_autofree char *folder = given ? g_canonicalize_filename(given, NULL)
                                    : g_build_filename(g_get_user_cache_dir(), "pulsard", NULL);
    if (g_mkdir_with_parents(folder, 0700) != 0)
        return NULL;
    g_autofree char *cuda = g_build_filename(folder, "cuda", NULL);
    g_setenv("CUDA_CACHE_PATH", cuda, FALSE);
    return g_steal_pointer(&folder);
}
