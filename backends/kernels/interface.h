/* What the host and the kernels share. C, CUDA and OpenCL all compile this.
 *
 * Every kernel takes (struct arguments, request, reply) and then its own buffers. Its name ends in
 * _SCREEN_A_B: whether it works on two templates in half precision, and two numbers that pick a variant. */
#ifndef PULSARD_KERNELS_INTERFACE_H
#define PULSARD_KERNELS_INTERFACE_H

#ifndef __OPENCL_VERSION__
#include "backends/orbit.h"
#endif

#define LEVELS 5
#define LANE_LIMIT 2       /* queues that work on one batch side by side */
#define UNIT_LIMIT 8       /* transforms in one launch */
#define REQUEST_LIMIT 1024 /* templates in a batch */
#define HIT_LIMIT 2048     /* for each level, in a batch */
#define BEST_PLACES 65536  /* for each level; see hits.cl */
#define GLARE_PLACE                                                                                          \
    (LEVELS * BEST_PLACES) /* after those: the brightest line beyond the filter bank's channels */
#define BEST_WORDS (GLARE_PLACE + 1)
#define STAMP_LIMIT 8192
#define STAMP_SHIFT 14 /* a stamp for every 2^14 ns */

#define THREADS 256   /* in a block, unless a kernel says otherwise */
#define PLAIN_TURNS 8 /* values of r for each thread of the plain sums */
#define ROW_LENGTH 1024
#define RESIDUE_LIMIT 8
#define TILE_COLUMNS 32
#define TILE_ROWS 64
#define BOUND_THREADS 64
#define BOUND_SPAN 64 /* values of r for each of those threads */
#define BOUND_CAP 2047
#define SUSPECT_SPAN 8 /* values of r in a suspect */
#define SCREEN_GAIN                                                                                          \
    16 /* the screen's powers are this many times the true ones, to keep clear of subnormals */

struct arguments {
    uint32_t samples, padded, first_bin, fundamentals, harmonics, resampler;
    float step, rate;

    /* The fused transform's layout; see layout.h. The library path has one column. */
    uint32_t columns, filled_rows, group, groups_log, used_columns;

    uint32_t lane, advance; /* which cursor this launch follows, and how far a round moves it */
    uint32_t first, end, box;
    float scale;
};

struct request {
    uint32_t cursor[LANE_LIMIT],
        current[LANE_LIMIT];   /* the first template of a lane's next, and this, round */
    float dimming;             /* the screen multiplies the samples by this */
    float least_gains[LEVELS]; /* a sum above its threshold comes out at least this many times as large */
    float thresholds[LEVELS];
    float quanta;          /* integer steps of a bound for each unit of power */
    uint32_t bars[LEVELS]; /* the thresholds in such steps */
    float bright, drift;   /* the screen cannot vouch for a template with a larger power, or padding value */
    float table[2 * ORBIT_TABLE_SIZE];
    struct orbit orbits[REQUEST_LIMIT + 1];
};

struct reply_hit {
    uint32_t bin, index;
    float sum;
};

struct reply {
    uint32_t counts[LEVELS], overflowed;
    uint32_t doubtful[REQUEST_LIMIT / 32 + 1]; /* a bit for each template that the screen cannot vouch for */
    uint32_t leaky[REQUEST_LIMIT / 32 + 1];    /* and for each whose bright lines widen its margin */
    uint32_t began, ended;                     /* the device's clock in ns, or 0 if kernels cannot read it */
    uint32_t stamps[STAMP_LIMIT];              /* moments at which our blocks started, in a ring by time */
    struct reply_hit hits[LEVELS][HIT_LIMIT];
};

/* A lane's small results, handed from one kernel to the next. */
struct notes {
    float offsets[UNIT_LIMIT][2 * RESIDUE_LIMIT]; /* what the padding value adds to each residue's fold */
    uint32_t suspect_count;
    float partials[1]; /* sums of samples, for each block of the resampling */
};

#endif
