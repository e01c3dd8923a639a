/* A timeline in Chrome's trace format, which Perfetto opens. Any thread may call these. Times are on
 * clock_now()'s scale. */
#pragma once

#include "backends/backend.h"

/* Later events are left out of the file, which is then about 100 MB, but still count in the summary. */
#define TRACE_EVENT_LIMIT 1000000

struct trace;

struct trace *trace_new(const char *path, GError **error);

/* Only what happens between these two is recorded. trace_end completes the file and logs the summary. */
void trace_begin(struct trace *trace, const char *device, const char *backend);
void trace_end(struct trace *trace);

/* Ends it, if need be. */
void trace_free(struct trace *trace);

/* Makes a track for a search, and shows the time that its planning took. */
uint32_t trace_search(struct trace *trace, const char *name, double start, double end);

/* For device_options.trace. */
void trace_span(void *context, const char *kind, const char *name, uint32_t lane, double start, double end);

/* A turn, after its spans, and the gap before it. No search wanted the device before `wanted_since`. */
void trace_turn(struct trace *trace, uint32_t track, const struct batch *batch, const struct outcome *outcome,
                double wanted_since);
