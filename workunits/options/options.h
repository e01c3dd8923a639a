/* The search's command line. The daemon checks tasks with it too, so it is reentrant, prints nothing and
 * opens no file. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "backends/backend.h"
#include "workunits/options/formats.h"

#define OPTIONS_ARGUMENT_LIMIT 65536
#define OPTIONS_BANK_KINDS "einstein|peasoup|3d-peasoup"
#define OPTIONS_ZAP_KINDS "einstein|presto|birds|peasoup"

enum options_mode { OPTIONS_SEARCH, OPTIONS_HELP, OPTIONS_VERSION, OPTIONS_WORKER, OPTIONS_LIST_DEVICES };

/* Bits of `given`, for flags whose default may depend on the input. */
enum {
    OPTIONS_GIVEN_F0 = 1,
    OPTIONS_GIVEN_PADDING = 2,
    OPTIONS_GIVEN_BOX = 4,
    OPTIONS_GIVEN_FMIN = 1024,
    OPTIONS_GIVEN_CHECKPOINT_S = 8
};

/* Owns its strings, which are NULL where a flag was not given; to replace one, g_free it first. */
struct options {
    enum options_mode mode;
    unsigned given;

    /* What to search. Names are as typed. A new field needs a line in the daemon's boinc/builtin.c. */
    GPtrArray *inputs, *outputs; /* -i, -o: char *; in OPTIONS_SEARCH as many of each, and at least one */
    char *bank;                  /* -t */
    char *zap_list;              /* -l */
    char *known;                 /* --known */
    char *checkpoint;            /* -c */
    float f0;                    /* -f: highest fundamental, Hz */
    float false_alarm;           /* -A */
    float padding;               /* -P */
    uint32_t box;                /* -B */
    bool whiten;                 /* -W */
    bool no_whitening;           /* --no-whitening */
    double fmin;                 /* --fmin: lowest fundamental, Hz */
    char *bank_kind, *zap_kind;  /* one of OPTIONS_BANK_KINDS and of OPTIONS_ZAP_KINDS */
    char *signedness;            /* --signed: "yes" or "no" */
    double velocity;             /* --velocity: toward the source, over the speed of light */

    /* Where and how. */
    int device;                   /* -D, or -1 */
    const char *vendor;           /* a BOINC client's: `device` counts only the cards whose vendor matches */
    int opencl_index;             /* with `vendor`: the card's place in its OpenCL platform, or -1 */
    char *device_id;              /* --device-id */
    char *backend;                /* --backend: "cuda", "opencl" or "cpu"; NULL for auto */
    bool spin;                    /* --sync spin */
    enum screen_mode screen;      /* --fft screened or fused */
    double turn_s;                /* --turn-seconds, or 0 */
    bool library_fft;             /* --fft library */
    uint32_t min_cuda_capability; /* 10 * major + minor, or 0 */
    double checkpoint_s;          /* --checkpoint-seconds; 60 unless given */
    double stall_s;               /* --stall-seconds */
    double startup_s;             /* --startup-seconds */
    char *cache_dir, *times, *trace;
    bool self_test;
    bool debug; /* -z */
};

/* `args` ends with NULL and does not start with the program's name. Errors have the kind that is the search's
 * exit code. *unknown, unless NULL, tells whether the fault was a flag that this search does not have, which
 * suggests that the command line is meant for another application. */
struct options *options_parse(const char *const *args, bool *unknown, GError **error);

/* A copy for one series, which borrows the strings and is not freed. Flags that were not given have the
 * defaults of that format. */
struct options options_for_format(const struct options *options, enum format format);

/* Whether the flags, as typed, are enough for a series of this format. */
bool options_suit_format(const struct options *options, enum format format, GError **error);

void options_free(struct options *options);

/* For g_autoptr(Options). */
typedef struct options Options;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Options, options_free)

/* The flags and their meanings, one a line. The caller frees it. */
char *options_help(void);
