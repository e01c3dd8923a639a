/* Which kernels a job launches, in what order, and on what. */
#pragma once

#include "backends/gpu/workspace.h"

#define LEAST_ZAP_CAPACITY (1U << 14)

/* What a job owns on the device. */
struct job_memory {
    struct gpu_buffer *series; /* N samples, then their mean */
    struct gpu_buffer *best;   /* the largest sums so far */
    struct gpu_buffer *zaps;   /* before that, a trial's buffer */
};

/* Scripts are written into `launches`, an array of struct launch, in which one without a kernel stands for
 * the library's transform. The first kernel that the device cannot give sets `error`. */
struct script {
    struct gpu *gpu;
    uint32_t compute_units;
    const struct workspace *workspace;
    const struct job_memory *memory;
    struct arguments args;
    GArray *launches;
    GError *error;
};

/* A kernel without variants, with a thread for each item and up to two buffers. Its arguments may be changed
 * until the next launch is added. */
struct arguments *script_plain(struct script *script, const char *stage, uint64_t items,
                               struct gpu_buffer *first, struct gpu_buffer *second);

/* Whitening's transforms: from the series to the spectrum, and from that times the gains back. */
void script_to_spectrum(struct script *script);
void script_from_spectrum(struct script *script);

/* The first and the last launch of every batch. */
void script_brackets(struct script *script);

/* The whole set-up. Appends to `step_ends`, as uint32_t, the count of launches at the end of each step. */
void script_setup(struct script *script, const struct job_spec *spec, GArray *step_ends);

/* What must run before a batch's first round, on any lane. */
void script_before_rounds(struct script *script, bool screen);

/* One round of at most that many templates, from the lane's cursor on, which it then moves by `advance`. */
void script_round(struct script *script, bool screen, uint32_t lane, uint32_t templates, uint32_t advance);

/* After a round on lane 0: returns the buffer that will hold its first template's power. */
struct gpu_buffer *script_ordered_power(struct script *script, bool screen);

/* Copies M floats from one work buffer to another. */
void script_copy(struct script *script);
