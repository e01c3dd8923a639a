/* What a back end is: a module, loaded with dlopen, that exports one table of methods as `pulsard_backend`.
 *
 * A device runs batches in the order given, at most BACKEND_QUEUE_DEPTH in flight. `enqueue` and `finish`
 * belong to one thread. `job_create` and `job_destroy` may run on others meanwhile, and do all that is slow
 * but not GPU time: planning, compiling, allocating, first launches, trying the kernels. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "backends/orbit.h"
#include "backends/packed.h"

#define BACKEND_VERSION 1
#define BACKEND_SYMBOL "pulsard_backend"
#define BACKEND_QUEUE_DEPTH 2
#define BACKEND_BATCH_LIMIT 1024           /* templates in a batch */
#define BACKEND_LEVELS 5                   /* sums of 1, 2, 4, 8 and 16 harmonics */
#define BACKEND_WRONG "gave wrong numbers" /* in the message of a test that ran to its end, and failed */

struct device_info {
    char name[128], vendor[64], driver[64];
    char uuid[48];              /* "GPU-" and the usual 36 characters, or empty */
    char pci[16];               /* as "0000:01:00.0", or empty */
    uint32_t index;             /* for `open` */
    uint32_t index_in_platform; /* OpenCL: among its platform's devices of the same type, as BOINC counts */
    uint32_t capability;        /* CUDA: 10 * major + minor; otherwise 0 */
    uint32_t api_version;       /* the driver's: CUDA 12.4 is 12040, OpenCL 1.2 is 1020 */
    uint32_t units, clock_mhz;  /* as the driver claims; they may be nonsense */
    uint32_t lanes;             /* OpenCL: roughly, the arithmetic lanes of one unit */
    uint32_t platform_number;   /* OpenCL: the same for all devices of one platform */
    char platform[64];          /* OpenCL: its name */
    uint64_t memory_bytes;
    char version[128];     /* OpenCL: the device's version text, which BOINC projects test */
    bool double_precision; /* OpenCL: likewise */
    bool is_cpu;
    bool from_ptx;     /* CUDA: the build has no machine code for it, so the driver compiles */
    char refusal[256]; /* why this build cannot use it, with what was found and what is needed; or empty */
};

enum sync_mode { SYNC_BLOCK, SYNC_SPIN };

enum screen_mode { SCREEN_AUTO, SCREEN_OFF, SCREEN_ON }; /* AUTO: where half precision is fast */

struct device_options {
    enum screen_mode screen;
    bool two_pass_screen;  /* never screen with the filter bank */
    bool library_fft;      /* never use our own transform: the cross-check */
    const char *cache_dir; /* for compiled programs; NULL keeps none */
    /* If not NULL, receives each kernel, transfer and host wait from `finish`, with times on clock_now()'s
     * scale. Tracing slows the search. */
    void (*trace)(void *context, const char *kind, const char *name, uint32_t lane, double start, double end);
    void *trace_context;
};

/* Bin k in [first, end) is scaled by sqrt(ln 2 / m), where m is the exact median of the `box` powers from
 * bin k - ceil(box / 2) on, which must all lie in the spectrum. A median of zero makes the bin zero. */
struct median_zone {
    uint32_t first, end, box;
};

struct zap_bin {
    uint32_t bin;
    float re, im;
};

/* Everything that this points to is copied by `job_create`. */
struct job_spec {
    const float *series;   /* or NULL, if they are `packed` */
    uint32_t samples;      /* N */
    uint32_t padded;       /* M: even, and at least N; the spectrum has M / 2 + 1 bins */
    uint32_t first_bin;    /* w: the lowest bin that counts, as a fundamental or as a highest harmonic */
    uint32_t fundamentals; /* F: end of the fundamentals */
    uint32_t harmonics;    /* H: end of the harmonics, at most M / 2 + 1 */
    enum resampler resampler;
    float step, rate; /* dt in seconds, and its inverse, both as the compatible resampler rounds them */

    /* Whitening, unless there are no zones. Zones are in rising order and do not overlap; bins in none become
     * zero. Zapped bins are distinct, lie in a zone, and take their values after the scaling. */
    const struct median_zone *zones;
    uint32_t zone_count;
    const struct zap_bin *zaps;
    uint32_t zap_count;

    const struct packed *packed;
};

/* Copies samples [first, first + count), from whichever form the spec has them in. */
static inline void job_spec_samples(const struct job_spec *spec, uint32_t first, uint32_t count, float *out)
{
    if (spec->series)
        memcpy(out, spec->series + first, count * sizeof *out);
    else
        packed_unpack(spec->packed, first, count, out);
}

enum batch_kind {
    /* Steps [first, first + count) of the job's set-up, which is mostly whitening. They run once, in order,
     * before any search. They share the device's scratch memory, so between one job's first and last step
     * no other job may take a step, though it may search. A job that has yet to take its last step may give
     * the memory up, and begin again at step 0. */
    BATCH_SETUP,
    /* Templates [first, first + count), whose orbits are given. */
    BATCH_SEARCH,
    /* The same in half precision, for a job that screens. Each sum comes with its margin, and
     * none is left out whose true value is above the threshold. A template for which that cannot be promised
     * gets a hit of infinite sum. */
    BATCH_SCREEN,
    /* For a back end with `job_screens`: `count` plain copies of M floats, the yardstick for bandwidth. */
    BATCH_COPY,
    BATCH_KINDS,
};

struct batch {
    enum batch_kind kind;
    uint32_t first, count;
    const struct orbit *orbits;       /* `count` of them, copied by `enqueue` */
    float thresholds[BACKEND_LEVELS]; /* only sums strictly above these are hits */
    /* The largest sum so far. A screen may widen its margins, so as to vouch for lines as strong. */
    float brightest;
};

struct hit {
    uint32_t level, bin, template_index;
    float sum;
};

/* Hits come in any order, and a bin may come several times. A sum may be left out if this job has met a
 * larger exact one in the same level and bin, since that one is, or on overflow will be, reported. */
struct outcome {
    const struct hit *hits; /* valid until the next `finish` */
    uint32_t hit_count;
    const float *margins; /* of a screen, for each hit: by what share of the true sum it may be off */
    /* Some hits found no room. Those given are true: enter them, which raises the thresholds, and run the
     * batch's templates again, fewer at a time. */
    bool overflowed;
    double start, end;      /* when the batch began and ended on the device, on clock_now()'s scale */
    double gpu_s;           /* the part of that during which the device ran this batch */
    double gpu_error_s;     /* 95 % bound on the error of gpu_s */
    const char *gpu_method; /* static text */
};

struct device;
struct job;

/* Failures are ERROR_DEVICE, after which the device can only be closed; `job_create` may also give
 * ERROR_DEVICE_MEMORY or ERROR_UNSUPPORTED, which leave it usable. */
struct backend {
    uint32_t version;
    const char *name;

    /* An array of struct device_info, which the caller frees. Fails if the API has no driver here. */
    GArray *(*list)(GError **error);
    struct device *(*open)(uint32_t index, const struct device_options *options, GError **error);
    void (*close)(struct device *device);

    /* The last job's way to transform gave wrong numbers. Returns whether there is a plainer one, which new
     * jobs then take. May be NULL. */
    bool (*give_up_path)(struct device *device, const GError *cause);

    struct job *(*job_create)(struct device *device, const struct job_spec *spec, GError **error);
    /* None of the job's batches may be in flight. */
    void (*job_destroy)(struct job *job);
    /* At least 1. No step takes much longer than a few templates. */
    uint32_t (*job_setup_steps)(const struct job *job);
    /* How the job transforms, for people: "fused", "cuFFT", "VkFFT" or "FFTW". */
    const char *(*job_method)(const struct job *job);
    /* Whether it takes BATCH_SCREEN. May be NULL. */
    bool (*job_screens)(const struct job *job);

    /* Returns at once, or on a CPU perhaps leaves the work to `finish`. */
    bool (*enqueue)(struct job *job, const struct batch *batch, GError **error);
    /* Waits for the oldest batch in flight. */
    bool (*finish)(struct device *device, enum sync_mode sync, struct outcome *outcome, GError **error);

    /* The N samples after the set-up, which the job owns. From any thread, once its own batches have ended.
     */
    const float *(*read_series)(struct job *job, GError **error);
    /* For tests, with nothing in flight: one orbit's first H powers. */
    bool (*read_power)(struct job *job, const struct orbit *orbit, float *power, GError **error);
    /* The same powers as the screen sees them, for a job that screens. */
    bool (*read_screened_power)(struct job *job, const struct orbit *orbit, float *power, GError **error);
};

/* Each module defines this, and export.c exports it. */
extern const struct backend backend_methods;

#define BACKEND_EXPORT __attribute__((visibility("default")))
