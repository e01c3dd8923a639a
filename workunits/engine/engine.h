/* An open device, and the thread that gives its tasks their turns. A process has at most one. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "backends/backend.h"

/* All zeros asks for the best device and back end. The strings must outlive the engine. */
struct engine_options {
    const char *backend;   /* "cuda", "opencl" or "cpu", which never falls back; NULL or "auto" chooses */
    const char *device_id; /* a card's id, UUID or PCI address; or NULL */
    bool has_device_number;
    uint32_t device_number;       /* -D: counts the back end's cards from 0 */
    uint32_t min_cuda_capability; /* 10 * major + minor; 0 leaves it to the build */
    bool library_fft;
    const char *cache_dir;  /* NULL for $XDG_CACHE_HOME/pulsard */
    const char *trace_path; /* or NULL */
    char *const *argv;      /* main's, to start again on the next back end; NULL never does */
};

struct engine;

/* Chooses a device, opens it and runs the known-answer search. Call it before other threads start, since it
 * sets environment variables. Where a back end is refused and the options allow another, it says why and goes
 * on to the next, if need be by replacing the process, as engine_fall_back does. */
struct engine *engine_open(const struct engine_options *options, GError **error);

/* Every task must have been freed. Finishes the trace. */
void engine_close(struct engine *engine);

/* Finishes the trace, and leaves the device to the process's exit, which is quicker than engine_close. */
void engine_abandon(struct engine *engine);

const char *engine_backend(const struct engine *engine);
const struct device_info *engine_device(const struct engine *engine);

/* The greatest share of the time, 0 to 1, that the device may be busy. */
void engine_set_duty(struct engine *engine, double duty);

/* If `cause` is the device's or the back end's fault and the options allow another back end, this says why
 * and replaces the process with one that has the same arguments and will choose the next. There,
 * engine_carried gives `carry`, which may be NULL. Otherwise it returns. */
void engine_fall_back(struct engine *engine, const GError *cause, GBytes *carry);

/* What the process before this one carried over, or NULL. The engine owns it. */
GBytes *engine_carried(const struct engine *engine);
