#include "workunits/engine/trace.h"

#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "common/clock.h"
#include "common/error.h"
#include "common/kind.h"
#include "common/log.h"

enum use { USE_KERNELS, USE_TRANSFERS, USE_GAPS_INSIDE, USE_GAPS_BETWEEN, USE_IDLE, USE_COUNT };

struct span {
    double start, end;
    bool kernel;
};

struct trace {
    GMutex lock;
    char *path;
    FILE *file; /* NULL once ended */
    bool begun;
    double origin, last_end;
    uint64_t events;
    uint32_t tracks;
    GHashTable *named_tracks;
    GArray *spans; /* the device's, since the last turn */
    double seconds[USE_COUNT];
};

struct trace *trace_new(const char *path, GError **error)
{
    if (!kind_may_trace(path, error))
        return NULL;
    FILE *file = fopen(path, "we");
    if (!file) {
        error_system(error, "cannot write %s", path);
        return NULL;
    }
    fputs("{\"displayTimeUnit\":\"ms\",\"traceEvents\":[", file);
    struct trace *trace = g_new0(struct trace, 1);
    g_mutex_init(&trace->lock);
    trace->path = g_strdup(path);
    trace->file = file;
    trace->named_tracks = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    trace->spans = g_array_new(FALSE, FALSE, sizeof(struct span));
    return trace;
}

static bool recording(const struct trace *trace)
{
    return trace->begun && trace->file;
}

static void write_event(struct trace *trace, json_t *event)
{
    if (event && trace->events++ < TRACE_EVENT_LIMIT) {
        fputs(trace->events > 1 ? ",\n" : "\n", trace->file);
        json_dumpf(event, trace->file, JSON_COMPACT | JSON_REAL_PRECISION(14));
    }
    json_decref(event);
}

static void write_name(struct trace *trace, const char *what, uint32_t track, const char *name)
{
    g_autofree char *text = log_printable(name);
    write_event(trace, json_pack("{ss ss si si s{ss}}", "ph", "M", "name", what, "pid", 1, "tid", (int)track,
                                 "args", "name", text));
}

/* Takes `args`, which may be NULL. */
static void write_slice(struct trace *trace, uint32_t track, const char *category, const char *name,
                        double start, double end, json_t *args)
{
    /* Both ends are rounded alike, so that slices which touch do not overlap. */
    double from = round((start - trace->origin) * 1e9), to = round((end - trace->origin) * 1e9);
    write_event(trace, json_pack("{ss ss ss si si sf sf so*}", "ph", "X", "cat", category, "name", name,
                                 "pid", 1, "tid", (int)track, "ts", from / 1e3, "dur",
                                 fmax(0, to - from) / 1e3, "args", args));
}

static uint32_t new_track(struct trace *trace, const char *name)
{
    write_name(trace, "thread_name", ++trace->tracks, name);
    return trace->tracks;
}

static uint32_t named_track(struct trace *trace, const char *name)
{
    uint32_t track = GPOINTER_TO_UINT(g_hash_table_lookup(trace->named_tracks, name));
    if (!track) {
        track = new_track(trace, name);
        g_hash_table_insert(trace->named_tracks, g_strdup(name), GUINT_TO_POINTER(track));
    }
    return track;
}

void trace_begin(struct trace *trace, const char *device, const char *backend)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&trace->lock);
    g_autofree char *title = g_strdup_printf("%s (%s)", device, backend);
    trace->begun = true;
    trace->origin = clock_now();
    write_name(trace, "process_name", 0, title);
}

uint32_t trace_search(struct trace *trace, const char *name, double start, double end)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&trace->lock);
    if (!recording(trace))
        return 0;
    uint32_t track = new_track(trace, name);
    write_slice(trace, track, "host", "planning and allocating", start, end, NULL);
    return track;
}

void trace_span(void *context, const char *kind, const char *name, uint32_t lane, double start, double end)
{
    struct trace *trace = context;
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&trace->lock);
    if (!recording(trace))
        return;
    struct span span = {start, end, strcmp(kind, "kernel") == 0};
    bool on_device = span.kernel || strcmp(kind, "transfer") == 0;
    if (on_device)
        g_array_append_val(trace->spans, span);
    g_autofree char *track = on_device ? g_strdup_printf("device queue %u", lane) : g_strdup("host waits");
    write_slice(trace, named_track(trace, track), kind, name, start, end, NULL);
}

static int by_start(const void *a, const void *b)
{
    double first = ((const struct span *)a)->start, second = ((const struct span *)b)->start;
    return (first > second) - (first < second);
}

/* How much of [start, end) the sorted spans cover; those on different queues may overlap. */
static double covered(const GArray *spans, bool kernels_only, double start, double end)
{
    double total = 0, reached = start;
    for (unsigned i = 0; i < spans->len; i++) {
        const struct span *span = &g_array_index(spans, struct span, i);
        double stop = fmin(span->end, end);
        if ((span->kernel || !kernels_only) && stop > reached) {
            total += fmax(0, stop - fmax(span->start, reached));
            reached = stop;
        }
    }
    return total;
}

static void sum_turn(struct trace *trace, double start, double end)
{
    g_array_sort(trace->spans, by_start);
    /* A back end that reports no spans computes for the whole turn. */
    double kernels = trace->spans->len ? covered(trace->spans, true, start, end) : end - start;
    double busy = trace->spans->len ? covered(trace->spans, false, start, end) : end - start;
    trace->seconds[USE_KERNELS] += kernels;
    trace->seconds[USE_TRANSFERS] += busy - kernels;
    trace->seconds[USE_GAPS_INSIDE] += end - start - busy;
    g_array_set_size(trace->spans, 0);
}

static void write_gap(struct trace *trace, enum use use, double start, double end)
{
    if (end <= start)
        return;
    trace->seconds[use] += end - start;
    write_slice(trace, named_track(trace, "gaps between turns"), "gap",
                use == USE_IDLE ? "no task ready" : "gap", start, end, NULL);
}

void trace_turn(struct trace *trace, uint32_t track, const struct batch *batch, const struct outcome *outcome,
                double wanted_since)
{
    static const char *const kinds[BATCH_KINDS] = {"set-up", "templates", "screen", "copies"};
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&trace->lock);
    if (!recording(trace))
        return;
    double start = fmax(outcome->start, trace->last_end), end = fmax(outcome->end, start);
    if (trace->last_end > 0) {
        double wanted = CLAMP(wanted_since, trace->last_end, start);
        write_gap(trace, USE_IDLE, trace->last_end, wanted);
        write_gap(trace, USE_GAPS_BETWEEN, wanted, start);
    }
    trace->last_end = end;
    sum_turn(trace, start, end);
    json_t *args = json_pack("{sI sI sI sb so*}", "first", (json_int_t)batch->first, "count",
                             (json_int_t)batch->count, "hits", (json_int_t)outcome->hit_count, "overflowed",
                             outcome->overflowed, "gpu_s", json_real(outcome->gpu_s));
    write_slice(trace, track, "turn", kinds[batch->kind], start, end, args);
}

static char *summarise(const double seconds[USE_COUNT])
{
    double gaps = seconds[USE_GAPS_INSIDE] + seconds[USE_GAPS_BETWEEN] + seconds[USE_IDLE];
    double total = seconds[USE_KERNELS] + seconds[USE_TRANSFERS] + gaps;
    if (!(total > 0))
        return g_strdup("no turn was taken");
    double percent = 100 / total;
    const char *verdict = gaps > total / 2    ? "mostly on gaps, so a faster card would gain little"
                          : gaps > total / 10 ? "mostly on kernels, but much on gaps"
                                              : "on kernels";
    return g_strdup_printf(
        "the time went %s. Of %.3f s: kernels %.1f %%, transfers %.1f %%, gaps inside turns "
        "%.1f %%, gaps between turns %.1f %%, no task ready %.1f %%",
        verdict, total, seconds[USE_KERNELS] * percent, seconds[USE_TRANSFERS] * percent,
        seconds[USE_GAPS_INSIDE] * percent, seconds[USE_GAPS_BETWEEN] * percent, seconds[USE_IDLE] * percent);
}

void trace_end(struct trace *trace)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&trace->lock);
    if (!trace->file)
        return;
    g_autofree char *summary = summarise(trace->seconds);
    fprintf(trace->file, "\n],\"otherData\":{\"summary\":\"%s\"}}\n", summary);
    bool damaged = ferror(trace->file);
    if (fclose(g_steal_pointer(&trace->file)) != 0 || damaged)
        log_warning("%s: the trace could not be written in full", trace->path);
    if (trace->events > TRACE_EVENT_LIMIT)
        log_warning("%s holds only the first %d events", trace->path, TRACE_EVENT_LIMIT);
    if (trace->begun)
        log_info("%s: %s", trace->path, summary);
}

void trace_free(struct trace *trace)
{
    trace_end(trace);
    g_array_unref(trace->spans);
    g_hash_table_unref(trace->named_tracks);
    g_free(trace->path);
    g_mutex_clear(&trace->lock);
    g_free(trace);
}
