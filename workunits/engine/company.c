#include "workunits/engine/company.h"

#include <fcntl.h>
#include <math.h>
#include <unistd.h>

#include "common/clock.h"
#include "preload/shared.h"

#define POLL_S 0.001
/* The longest that anyone's window lasts, and that we wait without a break. */
#define TIMEOUT_S 2.0
/* The most of our time that goes to others' windows, and of theirs to ours. */
#define YIELD_SHARE 0.1
#define URGENT_WINDOW_SHARE 0.05
#define WINDOW_SHARE 0.01
/* How far we get ahead of our share before we wait, and how much of a lead is remembered. */
#define LEAD_S 0.01
#define MEMORY_S 0.25

/* A turn's time is unsure if its bound is over this part of it. One that is taken from other turns has this.
 */
#define UNSURE 0.25
#define BORROWED_ERROR 0.1

/* What the others were doing when a turn was given. */
struct mark {
    bool quiet;
    uint64_t spans;
};

/* What a template takes with no other on the card, or 0. */
struct alone {
    double seconds[BATCH_KINDS];
    bool needed; /* the back end cannot tell what others take out of these turns */
};

/* Time for which we will still wait. Once it is spent, it must grow enough to be of use. */
struct patience {
    double left_s;
    bool spent, waiting;
};

struct view {
    bool working, wanting, window;
    uint64_t spans;
};

static struct company {
    int own, others[SHARED_BOARDS];
    uint64_t busy[SHARED_BOARDS]; /* the highest that each board's sum has been */
    double share, lead_s, asked_at, window_after, last_window_s;
    bool weighted;
    struct patience for_windows, for_weights;
    struct mark marks[BACKEND_QUEUE_DEPTH];
    GHashTable *shapes; /* -> struct alone */

    /* A turn may outlast SHARED_SILENCE_NS, so a thread shows that we are alive. */
    GMutex lock;
    GCond wake;
    struct shared_seat seat;
    bool present;
} *company; /* NULL until it has joined */

static int64_t nanoseconds(double seconds)
{
    return (int64_t)(seconds * 1e9);
}

/* With our lock held. If it fails, the others merely take us for a stranger. */
static void write_seat(void)
{
    company->seat.beat = company->present ? nanoseconds(clock_now()) : 0;
    G_GNUC_UNUSED ssize_t written = pwrite(company->own, &company->seat, sizeof company->seat, 0);
}

static void *beat(void *unused G_GNUC_UNUSED)
{
    g_mutex_lock(&company->lock);
    for (;;) {
        write_seat();
        if (company->present)
            g_cond_wait_until(&company->wake, &company->lock,
                              g_get_monotonic_time() + SHARED_PERIOD_NS / 1000);
        else
            g_cond_wait(&company->wake, &company->lock);
    }
    return NULL;
}

static void take_seat(const struct company_terms *terms, const struct device_info *card)
{
    int own = open(terms->board, O_WRONLY | O_CLOEXEC | O_NONBLOCK);
    if (own < 0)
        return;
    static struct company only;
    company = &only;
    company->own = own;
    for (int i = 0; i < SHARED_BOARDS; i++) {
        g_autofree char *path = g_strdup_printf("%s/%d", terms->boards, i);
        company->others[i] =
            g_str_equal(path, terms->board) ? -1 : open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    }
    company->shapes = g_hash_table_new(NULL, NULL);
    company->seat.card_key = shared_card_key(card->pci, card->name);
    company->seat.pid = getpid();
    g_thread_unref(g_thread_new("beat", beat, NULL));
}

void company_join(const struct company_terms *terms, const struct device_info *card)
{
    if (!company)
        take_seat(terms, card);
    if (!company)
        return;
    company->seat.weight = terms->weight;
    company->share = terms->share;
    company->weighted = terms->weighted;
}

double company_share(void)
{
    return company ? company->share : 1;
}

static void want_window(bool urgent)
{
    double now = clock_now(), share = urgent ? URGENT_WINDOW_SHARE : WINDOW_SHARE;
    if (!company->seat.window && now >= company->window_after + company->last_window_s / share)
        company->seat.window = nanoseconds(now);
}

static void close_window(void)
{
    if (!company->seat.window)
        return;
    company->window_after = clock_now();
    company->last_window_s = fmin(company->window_after - (double)company->seat.window * 1e-9, TIMEOUT_S);
    company->seat.window = 0;
}

void company_show(bool present, bool working)
{
    if (!company)
        return;
    if (!present)
        close_window();
    g_mutex_lock(&company->lock);
    if (present != company->present)
        g_cond_signal(&company->wake);
    company->present = present;
    company->seat.working = working;
    write_seat();
    g_mutex_unlock(&company->lock);
}

static void add_lead(double ours_s, double theirs_s)
{
    double lead_s = company->lead_s + ours_s * (1 - company->share) - theirs_s * company->share;
    company->lead_s = company->weighted ? CLAMP(lead_s, -MEMORY_S, MEMORY_S + ours_s) : 0;
}

static void look_at_board(int board, int64_t now, struct view *view)
{
    uint64_t busy = 0;
    struct shared_seat seat;
    for (size_t i = 0; i < SHARED_SEATS; i++) {
        if (pread(company->others[board], &seat, sizeof seat, (off_t)(i * sizeof seat)) != sizeof seat ||
            !seat.card_key)
            break;
        if (seat.card_key != company->seat.card_key)
            continue;
        view->spans += seat.spans;
        busy += seat.busy;
        if (seat.beat < now - SHARED_SILENCE_NS || seat.beat > now + nanoseconds(TIMEOUT_S))
            continue;
        view->working |= seat.working != 0;
        view->wanting |= seat.working || seat.lapse > now;
        view->window |= seat.window && (!company->seat.window || seat.window <= company->seat.window);
    }
    /* A count falls a little when costs are learnt, and to nothing when its task has left. */
    int64_t step = (int64_t)(busy - company->busy[board]);
    if (step > 0 || !busy)
        company->busy[board] = busy;
    if (step > 0)
        add_lead(0, (double)step * 1e-9);
}

static struct view look(void)
{
    struct view view = {0};
    int64_t now = nanoseconds(clock_now());
    for (int i = 0; i < SHARED_BOARDS; i++)
        if (company->others[i] >= 0)
            look_at_board(i, now, &view);
    return view;
}

/* In the long run we wait for at most `most` of the time. */
static bool will_wait(struct patience *patience, bool asked, double passed_s, double most)
{
    patience->left_s = fmin(patience->left_s + passed_s * (most - patience->waiting), TIMEOUT_S);
    patience->spent = patience->left_s <= (patience->spent ? TIMEOUT_S / 8 : 0);
    return patience->waiting = asked && !patience->spent;
}

double company_ask(unsigned in_flight)
{
    if (!company)
        return 0;
    double now = clock_now(), passed_s = now - company->asked_at;
    company->asked_at = now;
    if (company->seat.window && now - (double)company->seat.window * 1e-9 > TIMEOUT_S)
        close_window();
    /* Said before looking, so that either we see a window or its owner sees us. */
    company_show(true, true);
    struct view view = look();
    if (view.window)
        company->seat.window = 0;
    bool ahead = company->lead_s > LEAD_S && view.wanting && !company->seat.window;
    bool yields = will_wait(&company->for_windows, view.window, passed_s, YIELD_SHARE);
    bool holds = will_wait(&company->for_weights, ahead, passed_s, 1 - company->share / 2);
    if (yields || holds) {
        /* While our last turns end, the card is still ours, so that is no waiting. */
        company->for_windows.waiting &= !in_flight;
        company->for_weights.waiting &= !in_flight;
        company_show(true, in_flight > 0);
        return POLL_S;
    }
    company->seat.spans++;
    company_show(true, true);
    company->marks[in_flight] = (struct mark){!view.working, view.spans};
    return 0;
}

static void discount(struct alone *alone, bool undisturbed, const struct batch *batch,
                     struct outcome *outcome)
{
    double *each_s = &alone->seconds[batch->kind], measured_s = outcome->gpu_s / batch->count;
    alone->needed |= outcome->gpu_error_s > UNSURE * outcome->gpu_s;
    if (undisturbed) {
        *each_s = *each_s > 0 ? (*each_s + measured_s) / 2 : measured_s;
        close_window();
    } else if (alone->needed) {
        want_window(*each_s == 0);
        if (*each_s == 0)
            return;
        outcome->gpu_s = fmin(*each_s * batch->count, outcome->end - outcome->start);
        outcome->gpu_error_s = BORROWED_ERROR * outcome->gpu_s;
        outcome->gpu_method = "probes";
    }
}

void company_land(const void *shape, const struct batch *batch, struct outcome *outcome)
{
    if (!company)
        return;
    struct mark mark = company->marks[0];
    memmove(company->marks, company->marks + 1, sizeof company->marks - sizeof mark);
    if (!(outcome->gpu_s > 0))
        return;
    struct alone *alone = g_hash_table_lookup(company->shapes, shape);
    if (!alone)
        g_hash_table_insert(company->shapes, (void *)shape, alone = g_new0(struct alone, 1));
    /* The steps of whitening are all different, and stamps show every interruption. */
    if (batch->kind != BATCH_SETUP && g_strcmp0(outcome->gpu_method, "stamps") != 0)
        discount(alone, mark.quiet && look().spans == mark.spans, batch, outcome);
    company->seat.busy += (uint64_t)nanoseconds(outcome->gpu_s);
    company->seat.lapse = nanoseconds(clock_now()) + SHARED_GRACE_NS;
    add_lead(outcome->gpu_s, 0);
}
