#include "client/sources/boinc/transfer.h"

#include <math.h>
#include <string.h>

#include "client/base/timer.h"
#include "client/boinc/backoff.h"
#include "client/boinc/content.h"
#include "client/sources/boinc/boinc_client.h"
#include "client/sources/boinc/internal.h"
#include "client/sources/boinc/network.h"
#include "client/sources/boinc/project.h"
#include "common/clock.h"
#include "common/log.h"

enum { FAILURES_BEFORE_ALL_WAIT = 3 };

/* How often transfers that are under way are held against the network's hours and volume. */
static const double REVIEW_S = 5;

/* A server whose latest transfers have all failed. */
struct outage {
    int failures;
    double until; /* no transfer is tried there again before */
};

struct lane {
    struct boinc_project *project;
    GQueue active, waiting, resting;
    struct timer *timer;
    GHashTable *outages; /* by server */
    char *problem;
};

static GQueue *place_of(struct transfer *transfer)
{
    struct lane *lane = transfer->lane;
    return transfer->active ? &lane->active : transfer->retry_at > 0 ? &lane->resting : &lane->waiting;
}

void lane_wake(struct lane *lane)
{
    timer_set(lane->timer, 0);
}

static void move(struct transfer *transfer, bool active, double retry_at)
{
    g_queue_unlink(place_of(transfer), &transfer->link);
    transfer->active = active;
    transfer->retry_at = retry_at;
    g_queue_push_tail_link(place_of(transfer), &transfer->link);
}

static void rest(struct transfer *transfer, double seconds)
{
    move(transfer, false, clock_now() + seconds);
    timer_set(transfer->retry, seconds);
}

/* A first attempt never waits, since the failures may be those of one dead file. */
static double outage_left_s(const struct transfer *transfer)
{
    const struct outage *outage = g_hash_table_lookup(transfer->lane->outages, transfer->server);
    return outage && transfer->failures > 0 ? outage->until - clock_now() : 0;
}

/* One that is stopped has not failed. Its next attempt goes on from the bytes that have arrived. */
static void review_active(struct lane *lane)
{
    for (GList *link = lane->active.head, *next; link; link = next) {
        struct transfer *transfer = link->data;
        next = link->next;
        if (!transfer->call)
            continue;
        network_count(lane->project->services, http_take_traffic(transfer->call));
        if (network_obstacle(lane->project->services)) {
            g_clear_pointer(&transfer->call, http_cancel);
            move(transfer, false, 0);
        }
    }
}

static void start_some(void *data)
{
    struct lane *lane = data;
    review_active(lane);
    unsigned limit = (unsigned)project_setting(lane->project, "max_transfers");
    double off_s = network_off_s(lane->project->services);
    if (off_s > 0 && isfinite(off_s))
        timer_set(lane->timer, off_s);
    while (off_s == 0 && lane->active.length < limit && lane->waiting.head) {
        struct transfer *transfer = lane->waiting.head->data;
        double wait_s = outage_left_s(transfer);
        transfer->held_back = wait_s > 0;
        if (transfer->held_back) {
            rest(transfer, wait_s);
        } else {
            move(transfer, true, 0);
            transfer->begin(transfer);
        }
    }
    if (lane->active.length > 0)
        timer_set(lane->timer, fmin(REVIEW_S, project_retry_unit(lane->project)));
}

struct lane *lane_create(struct boinc_project *project)
{
    struct lane *lane = g_new0(struct lane, 1);
    lane->project = project;
    lane->outages = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    lane->timer = timer_new(project->services->base, start_some, lane);
    return lane;
}

void lane_destroy(struct lane *lane)
{
    timer_destroy(lane->timer);
    g_hash_table_unref(lane->outages);
    g_free(lane->problem);
    g_free(lane);
}

static void end_rest(void *data)
{
    struct transfer *transfer = data;
    timer_cancel(transfer->retry);
    move(transfer, false, 0);
    lane_wake(transfer->lane);
}

bool lane_retry(struct lane *lane, const char *name)
{
    bool found = false;
    const GQueue *queues[] = {&lane->active, &lane->waiting, &lane->resting};
    g_hash_table_remove_all(lane->outages);
    for (size_t i = 0; i < G_N_ELEMENTS(queues); i++) {
        for (GList *link = queues[i]->head, *next; link; link = next) {
            struct transfer *transfer = link->data;
            bool named = !name || strcmp(name, transfer->file->name) == 0;
            next = link->next;
            found |= named;
            if (named && transfer->retry_at > 0)
                end_rest(transfer);
        }
    }
    lane_wake(lane);
    return found;
}

void lane_describe(const struct lane *lane, const char *direction, json_t *array, size_t limit)
{
    const GQueue *queues[] = {&lane->active, &lane->resting, &lane->waiting};
    for (size_t i = 0; i < G_N_ELEMENTS(queues); i++) {
        for (const GList *link = queues[i]->head; link && limit > 0; link = link->next, limit--) {
            const struct transfer *transfer = link->data;
            double wait_s =
                transfer->active ? 0 : fmax(transfer->retry_at - clock_now(), outage_left_s(transfer));
            json_array_append_new(array,
                                  json_pack("{ss ss sf sI sb si sf ss?}", "name", transfer->file->name,
                                            "direction", direction, "bytes",
                                            transfer->on_pool ? 0 : transfer->file->nbytes, "done_bytes",
                                            (json_int_t)(transfer->call ? http_position(transfer->call) : 0),
                                            "active", transfer->active, "failures", transfer->failures,
                                            "retry_s", fmax(wait_s, 0), "problem", transfer->problem));
        }
    }
}

const char *lane_problem(const struct lane *lane)
{
    return lane->active.length + lane->waiting.length + lane->resting.length > 0 ? lane->problem : NULL;
}

/* The scheme, host and port of the file's first address. */
static char *server_of(const struct boinc_file *file)
{
    const char *url = file->urls[0] ? file->urls[0] : file->gzipped_urls[0] ? file->gzipped_urls[0] : "";
    const char *host = strstr(url, "//"), *path = host ? strchr(host + 2, '/') : NULL;
    return path ? g_strndup(url, (size_t)(path - url)) : g_strdup(url);
}

void *transfer_create(struct lane *lane, size_t size, const struct boinc_file *file, transfer_step *begin,
                      transfer_done_fn *done, void *data)
{
    struct boinc_project *project = lane->project;
    struct transfer *transfer = g_malloc0(size);
    *transfer = (struct transfer){
        .project = project,
        .file = boinc_file_copy(file),
        .dir = g_strdup(project->dir),
        .path = g_build_filename(project->dir, file->name, NULL),
        .plain = content_scratch_path(project->scratch_dir, file->name, "plain"),
        .packed = content_scratch_path(project->scratch_dir, file->name, "packed"),
        .key = g_strdup(file->signing_key),
        .lane = lane,
        .server = server_of(file),
        .link.data = transfer,
        .retry = timer_new(project->services->base, end_rest, transfer),
        .begin = begin,
        .done = done,
        .data = data,
    };
    g_queue_push_tail_link(&lane->waiting, &transfer->link);
    lane_wake(lane);
    return transfer;
}

static void transfer_free(struct transfer *transfer)
{
    boinc_file_free(transfer->file);
    g_clear_error(&transfer->error);
    g_free(transfer->dir);
    g_free(transfer->path);
    g_free(transfer->plain);
    g_free(transfer->packed);
    g_free(transfer->key);
    g_free(transfer->server);
    g_free(transfer->problem);
    g_free(transfer);
}

static void leave_lane(struct transfer *transfer)
{
    g_queue_unlink(place_of(transfer), &transfer->link);
    timer_destroy(transfer->retry);
    lane_wake(transfer->lane);
}

void transfer_cancel(struct transfer *transfer)
{
    if (!transfer)
        return;
    leave_lane(transfer);
    http_cancel(transfer->call);
    transfer->cancelled = true;
    if (!transfer->on_pool)
        transfer_free(transfer);
}

bool lane_abort(struct lane *lane, const char *name, int code)
{
    const GQueue *queues[] = {&lane->active, &lane->waiting, &lane->resting};
    for (size_t i = 0; i < G_N_ELEMENTS(queues); i++) {
        for (const GList *link = queues[i]->head; link; link = link->next) {
            struct transfer *transfer = link->data;
            if (strcmp(name, transfer->file->name) != 0)
                continue;
            transfer_done_fn *done = transfer->done;
            void *data = transfer->data;
            struct boinc_file *file = boinc_file_copy(transfer->file);
            transfer_cancel(transfer);
            done(file, code, "the user aborted the transfer", data);
            boinc_file_free(file);
            return true;
        }
    }
    return false;
}

static void on_pool(void *data)
{
    struct transfer *transfer = data;
    transfer->work(transfer);
}

static void back_from_pool(void *data)
{
    struct transfer *transfer = data;
    transfer->on_pool = false;
    if (transfer->cancelled)
        transfer_free(transfer);
    else
        transfer->then(transfer);
}

void transfer_work(struct transfer *transfer, transfer_step *work, transfer_step *then)
{
    g_clear_error(&transfer->error);
    transfer->code = 0;
    transfer->work = work;
    transfer->then = then;
    transfer->on_pool = true;
    pool_run(transfer->project->services->pool, on_pool, back_from_pool, transfer);
}

static void on_reply(const struct http_reply *reply, void *data)
{
    struct transfer *transfer = data;
    transfer->call = NULL;
    network_count(transfer->project->services, reply->traffic_bytes);
    transfer->answered(transfer, reply);
}

void transfer_call(struct transfer *transfer, struct http_request *request, transfer_reply_step *answered)
{
    transfer->answered = answered;
    transfer->call = project_call(transfer->project, request, on_reply, transfer);
}

static void note_outage(const struct transfer *transfer, double unit_s)
{
    struct outage *outage = g_hash_table_lookup(transfer->lane->outages, transfer->server);
    if (!outage) {
        outage = g_new0(struct outage, 1);
        g_hash_table_insert(transfer->lane->outages, g_strdup(transfer->server), outage);
    }
    /* Transfers that were under way together and fail together count once. */
    double now = clock_now();
    if (now >= outage->until && ++outage->failures > FAILURES_BEFORE_ALL_WAIT)
        outage->until = now + backoff_after_transfer(outage->failures - FAILURES_BEFORE_ALL_WAIT, unit_s,
                                                     g_random_double());
}

static void end_outage(struct lane *lane, const char *server)
{
    if (!g_hash_table_remove(lane->outages, server))
        return;
    for (GList *link = lane->resting.head, *next; link; link = next) {
        struct transfer *transfer = link->data;
        next = link->next;
        if (transfer->held_back && strcmp(transfer->server, server) == 0)
            end_rest(transfer);
    }
}

void transfer_postpone(struct transfer *transfer, const char *problem)
{
    if (transfer->tries_once) {
        transfer_finish(transfer, BOINC_DOWNLOAD_FAILED, problem);
        return;
    }
    struct lane *lane = transfer->lane;
    double unit_s = project_retry_unit(lane->project);
    double wait_s = backoff_after_transfer(++transfer->failures, unit_s, g_random_double());
    g_free(transfer->problem);
    transfer->problem = log_printable(problem);
    g_free(lane->problem);
    lane->problem = g_strdup_printf("%s: %s", transfer->file->name, transfer->problem);
    log_warning("%s: %s; trying again in %.0f s", lane->project->row->name, lane->problem, wait_s);
    note_outage(transfer, unit_s);
    rest(transfer, wait_s);
    lane_wake(lane);
    boinc_client_wake(lane->project->client);
}

void transfer_finish(struct transfer *transfer, int code, const char *problem)
{
    struct lane *lane = transfer->lane;
    if (lane->resting.length == 0)
        g_clear_pointer(&lane->problem, g_free);
    end_outage(lane, transfer->server);
    leave_lane(transfer);
    transfer->done(transfer->file, code, problem, transfer->data);
    transfer_free(transfer);
}
