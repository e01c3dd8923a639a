/* The child that reads the sensors: `pulsard --sensors`. Each line {roots: [PID...], nvml: BOOL} on its
 * descriptor 3 is answered with a line {cards, trees, problems}.
 *
 * A card is as in sensors.h, with these members too:
 *   time     clock_now() of the reading
 *   span_s   how far back its users' busy_s reach; null if the driver cannot tell who uses it
 *   users    {pid, name, parents, memory_bytes, busy_s}; `dropped` if its sample made no sense. On a DRM card
 *            there is one for each `client`, with the counter total_s, of which overlap_s may have been
 *            counted twice, on two kinds of engine.
 * The trees are as in procs.h. One is `denied` if we may not read its descriptors, and `rocm` if it has
 * queues that the counters miss. */
#pragma once

#define SAMPLER_FLAG "--sensors"

/* NVIDIA's driver takes a sample this often, and credits all of it to one process. */
#define SAMPLER_SAMPLE_S 0.2

/* The caller frees it. */
char **sampler_command(void);

/* Returns the exit status once the other side has closed. */
int sampler_main(void);
