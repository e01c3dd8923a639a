#include <math.h>

#include "client/base/timer.h"
#include "client/base/values.h"
#include "client/sensors/estimate.h"
#include "client/sensors/internal.h"
#include "common/clock.h"

#define FINISH_TIMEOUT_S 1.0

/* A process that has left the tree may still have samples; after this long its pid may be another's. */
#define MEMBER_MEMORY_S 15.0

/* The tree's dealings with one card. */
struct tally {
    char *card;
    bool sampled;         /* by NVML; otherwise it has counters */
    bool listed;          /* the driver has named the tree as a user */
    const char *obstacle; /* why the card cannot tell whose work it does, or NULL */
    bool strangers;       /* it has named pids that we cannot see */
    double own_s, others_s, seen_s;
    json_t *unseated; /* pid -> its part of others_s, or null if it keeps windows */
    json_t *counters; /* client -> [total_s, overlap_s] */
};

struct meter {
    struct sensors *sensors; /* NULL once they have stopped */
    pid_t root;
    char *expected;
    GPtrArray *tallies;
    GHashTable *members; /* pid -> clock_now() when last seen, in whole seconds */
    double started_at;
    double first_at, last_at; /* the part of its life for which readings were due; 0 before any */
    double age_s, cpu_s;
    bool found, gone, denied, rocm, any_card, seated, stock;

    struct timer *finish;
    double finish_asked_at;
};

static void free_tally(void *data)
{
    struct tally *tally = data;
    g_free(tally->card);
    json_decref(tally->unseated);
    json_decref(tally->counters);
    g_free(tally);
}

static struct tally *tally_for(struct meter *meter, const json_t *card)
{
    const char *id = values_get_text(card, "id", "");
    const char *own_id = values_get_text(card, "uuid", values_get_text(card, "pci", id));
    for (unsigned i = 0; i < meter->tallies->len; i++) {
        struct tally *tally = meter->tallies->pdata[i];
        if (g_str_equal(tally->card, own_id)) /* from before it had a device */
            values_replace(&tally->card, id);
        if (g_str_equal(tally->card, id))
            return tally;
    }
    struct tally *tally = g_new(struct tally, 1);
    *tally = (struct tally){.card = g_strdup(id),
                            .sampled = g_str_equal(values_get_text(card, "source", ""), "nvml"),
                            .unseated = json_object(),
                            .counters = json_object()};
    g_ptr_array_add(meter->tallies, tally);
    return tally;
}

bool meter_owns(const struct meter *meter, const json_t *user)
{
    pid_t pid = values_get_int(user, "pid");
    return g_hash_table_contains(meter->members, GINT_TO_POINTER(pid)) ||
           (!meter->gone &&
            (pid == meter->root || values_has_integer(json_object_get(user, "parents"), meter->root)));
}

static void note_member(struct meter *meter, json_int_t pid)
{
    g_hash_table_insert(meter->members, GINT_TO_POINTER(pid), GINT_TO_POINTER((int)clock_now()));
}

static gboolean is_forgotten(void *pid G_GNUC_UNUSED, void *seen, void *data G_GNUC_UNUSED)
{
    return clock_now() - GPOINTER_TO_INT(seen) > MEMBER_MEMORY_S;
}

static const char *find_obstacle(const json_t *card)
{
    const json_t *sensors = json_object_get(card, "sensors");
    if (json_is_true(json_object_get(sensors, "mig")))
        return "the card is in MIG mode, where the driver does not say whose work it runs";
    if (json_is_true(json_object_get(sensors, "mps")))
        return "the card runs under MPS, where the driver credits all work to the MPS server";
    return json_is_number(json_object_get(card, "span_s")) ? NULL
                                                           : "the driver gives no samples for this card";
}

/* A task is known to keep windows only some time after its first launch, but it has kept them all along. Its
 * last samples come when it has gone, and so has no name. */
static void note_unseated(const struct meter *meter, struct tally *tally, const json_t *users, double part)
{
    for (size_t i = 0; i < json_array_size(users); i++) {
        const json_t *user = json_array_get(users, i);
        g_autofree char *pid = g_strdup_printf("%d", values_get_int(user, "pid"));
        double busy_s = values_get_real(tally->unseated, pid) + part * values_get_real(user, "busy_s");
        bool departed =
            json_is_null(json_object_get(tally->unseated, pid)) && !values_get_text(user, "name", NULL);
        if (meter_owns(meter, user) || sensors_is_seated(meter->sensors, user, meter->stock))
            json_object_set_new(tally->unseated, pid, json_null());
        else if (busy_s > 0 && !departed)
            json_object_set_new(tally->unseated, pid, json_real(busy_s));
    }
}

static double unseated_time(const struct tally *tally)
{
    double sum_s = 0;
    for (void *at = json_object_iter(tally->unseated); at; at = json_object_iter_next(tally->unseated, at))
        sum_s += json_number_value(json_object_iter_value(at));
    return sum_s;
}

static void take_card(struct meter *meter, const json_t *card, double born_at)
{
    struct tally *tally = tally_for(meter, card);
    double time = values_get_real(card, "time"), span_s = values_get_real(card, "span_s");
    double own_s = 0, others_s = 0;
    const json_t *users = json_object_get(card, "users");
    for (size_t i = 0; i < json_array_size(users); i++) {
        const json_t *user = json_array_get(users, i);
        if (!meter_owns(meter, user)) {
            others_s += values_get_real(user, "busy_s");
            tally->strangers |= !values_get_text(user, "name", NULL);
            continue;
        }
        note_member(meter, json_integer_value(json_object_get(user, "pid")));
        tally->listed = true;
        own_s += json_object_get(user, "dropped") ? NAN : values_get_real(user, "busy_s");
        if (json_is_number(json_object_get(user, "total_s")))
            json_object_set_new(
                tally->counters, values_get_text(user, "client", ""),
                json_pack("[ff]", values_get_real(user, "total_s"), values_get_real(user, "overlap_s")));
    }
    tally->obstacle = find_obstacle(card);
    double lived_s = CLAMP(time - born_at, 0, span_s);
    if (isnan(own_s) || lived_s == 0 || (meter->gone && own_s == 0))
        return;
    tally->own_s += own_s;
    tally->seen_s += lived_s;
    if (tally->listed || time > meter->started_at) {
        tally->others_s += others_s * lived_s / span_s;
        note_unseated(meter, tally, users, lived_s / span_s);
    }
    meter->first_at = meter->first_at > 0 ? MIN(meter->first_at, time - lived_s) : time - lived_s;
    meter->last_at = MAX(meter->last_at, time);
}

static void take_cards(struct meter *meter, const json_t *reading, double born_at)
{
    const json_t *cards = json_object_get(reading, "cards");
    for (size_t i = 0; i < json_array_size(cards); i++)
        take_card(meter, json_array_get(cards, i), born_at);
    meter->any_card |= json_array_size(cards) > 0;
}

static void take_tree(struct meter *meter, const json_t *tree, double now)
{
    const json_t *pids = json_object_get(tree, "pids");
    for (size_t i = 0; i < json_array_size(pids); i++)
        note_member(meter, json_integer_value(json_array_get(pids, i)));
    meter->age_s = values_get_real(tree, "age_s");
    meter->cpu_s = MAX(meter->cpu_s, values_get_real(tree, "cpu_s"));
    meter->denied |= json_is_true(json_object_get(tree, "denied"));
    meter->rocm |= json_is_true(json_object_get(tree, "rocm"));
    meter->found = true;
    meter->last_at = now;
}

void meter_take(struct meter *meter, const json_t *reading, double asked_at)
{
    if (asked_at < meter->started_at)
        return; /* it knows nothing of the tree, and is caught up on with the history */
    g_autofree char *key = g_strdup_printf("%d", meter->root);
    const json_t *tree = meter->gone ? NULL : json_object_get(json_object_get(reading, "trees"), key);
    bool first = !meter->found && !meter->gone;
    if (tree)
        take_tree(meter, tree, asked_at);
    double born_at = meter->found ? MIN(asked_at - meter->age_s, meter->started_at) : meter->started_at;
    const json_t *history = sensors_history(meter->sensors);
    for (size_t i = 0; first && i < json_array_size(history); i++)
        take_cards(meter, json_array_get(history, i), born_at);
    take_cards(meter, reading, first ? born_at : 0);
    meter->gone = !tree;
    g_hash_table_foreach_remove(meter->members, is_forgotten, NULL);
    if (meter->finish && timer_is_set(meter->finish) && asked_at >= meter->finish_asked_at)
        timer_set(meter->finish, 0);
    else if (meter->finish && timer_is_set(meter->finish))
        sensors_hurry(meter->sensors);
}

static struct estimate estimate_tally(const struct tally *tally)
{
    if (tally->sampled)
        return tally->own_s > 0 ? estimate_from_samples(tally->own_s, tally->others_s, tally->seen_s)
                                : (struct estimate){0};
    double total_s = 0, overlap_s = 0;
    for (void *at = json_object_iter(tally->counters); at; at = json_object_iter_next(tally->counters, at)) {
        total_s += json_number_value(json_array_get(json_object_iter_value(at), 0));
        overlap_s += json_number_value(json_array_get(json_object_iter_value(at), 1));
    }
    return total_s > 0
               ? estimate_from_counters(total_s, overlap_s, tally->own_s, tally->others_s, tally->seen_s)
               : (struct estimate){0};
}

static bool is_expected(const struct meter *meter, const struct tally *tally)
{
    return g_strcmp0(meter->expected, tally->card) == 0;
}

/* The card that did most for the tree; or else one that it has open, if that leaves no doubt. */
static const struct tally *main_tally(const struct meter *meter)
{
    const struct tally *busiest = NULL, *listed = NULL;
    int listings = 0;
    for (unsigned i = 0; i < meter->tallies->len; i++) {
        const struct tally *tally = meter->tallies->pdata[i];
        if (estimate_tally(tally).gpu_s > (busiest ? estimate_tally(busiest).gpu_s : 0))
            busiest = tally;
        if (tally->listed && (!listed || !is_expected(meter, listed)))
            listed = tally;
        listings += tally->listed;
    }
    if (busiest)
        return busiest;
    return listed && (is_expected(meter, listed) || (listings == 1 && listed->sampled)) ? listed : NULL;
}

/* Why nothing has been measured. */
static const char *explain(const struct meter *meter, const struct tally *used)
{
    if (!meter->found && !meter->gone)
        return "the sensors have given no reading yet";
    if (!meter->any_card)
        return "no card here has a driver that says whose work it runs";
    bool strangers = false, listed = false;
    for (unsigned i = 0; i < meter->tallies->len; i++) {
        const struct tally *tally = meter->tallies->pdata[i];
        if (used ? tally != used : meter->expected && !is_expected(meter, tally))
            continue;
        if (tally->obstacle)
            return tally->obstacle;
        strangers |= tally->strangers;
        listed |= tally->listed;
    }
    if (listed)
        return "it has a card open, but the driver has credited no work to it";
    if (strangers || !meter->found)
        return "its process ids cannot be matched with the driver's, as happens in a container";
    if (meter->denied)
        return "its /proc/PID/fdinfo may be read only by its own user or by root";
    return "it has not been seen on any card";
}

struct meter_reading meter_read(const struct meter *meter)
{
    const struct tally *used = main_tally(meter);
    struct meter_reading reading = {NAN,
                                    NAN,
                                    NAN,
                                    METER_UNAVAILABLE,
                                    .card = used ? used->card : NULL,
                                    .cpu_s = meter->cpu_s,
                                    .gone = meter->gone};
    double due_s = meter->first_at > 0 ? meter->last_at - meter->first_at : 0;
    reading.age_s = meter->age_s;
    reading.seen_s = used && !used->sampled ? meter->age_s : due_s;
    struct estimate sum = {0};
    for (unsigned i = 0; i < meter->tallies->len; i++) {
        const struct tally *tally = meter->tallies->pdata[i];
        struct estimate part = estimate_tally(tally);
        sum = (struct estimate){sum.gpu_s + part.gpu_s, sum.error_s + part.error_s};
        if (used ? tally == used : is_expected(meter, tally))
            reading.strangers_s = unseated_time(tally);
    }
    if (meter->rocm)
        reading.reason = "it uses ROCm's compute queues, which the kernel's counters leave out";
    else if (!used || sum.gpu_s == 0)
        reading.reason = explain(meter, used);
    else if (used->sampled)
        sum = estimate_bridge(sum, used->seen_s, due_s - used->seen_s);
    if (isnan(sum.gpu_s))
        reading.reason =
            used && used->obstacle ? used->obstacle : "the driver gave no samples for much of its run";
    if (reading.reason || !used)
        return reading;
    reading.gpu_s = sum.gpu_s;
    reading.gpu_error_s = sum.error_s;
    reading.wait_s = CLAMP(used->others_s, 0, MAX(0, reading.seen_s - sum.gpu_s));
    reading.method = used->sampled ? METER_SAMPLES : METER_COUNTERS;
    return reading;
}

struct meter *meter_start(struct sensors *sensors, pid_t root, const char *card)
{
    struct meter *meter = g_new(struct meter, 1);
    *meter = (struct meter){.sensors = sensors,
                            .root = root,
                            .expected = g_strdup(card),
                            .tallies = g_ptr_array_new_with_free_func(free_tally),
                            .members = g_hash_table_new(NULL, NULL),
                            .started_at = clock_now()};
    sensors_add_meter(sensors, meter);
    return meter;
}

void meter_set_seated(struct meter *meter, bool seated)
{
    meter->seated = seated;
}

void meter_set_stock(struct meter *meter)
{
    meter->stock = true;
}

bool meter_is_seated(const struct meter *meter, bool stock)
{
    return meter->seated && meter->stock == stock;
}

pid_t meter_root(const struct meter *meter)
{
    return meter->root;
}

void meter_finish(struct meter *meter, void (*done)(void *data), void *data)
{
    g_return_if_fail(meter->sensors);
    g_clear_pointer(&meter->finish, timer_destroy);
    meter->finish = timer_new(sensors_base(meter->sensors), done, data);
    meter->finish_asked_at = clock_now();
    bool worth_waiting = json_array_size(sensors_cards(meter->sensors)) > 0;
    timer_set(meter->finish, worth_waiting ? FINISH_TIMEOUT_S : 0);
    sensors_hurry(meter->sensors);
}

void meter_detach(struct meter *meter)
{
    meter->sensors = NULL;
}

void meter_destroy(struct meter *meter)
{
    if (!meter)
        return;
    if (meter->sensors)
        sensors_remove_meter(meter->sensors, meter);
    g_clear_pointer(&meter->finish, timer_destroy);
    g_ptr_array_unref(meter->tallies);
    g_hash_table_unref(meter->members);
    g_free(meter->expected);
    g_free(meter);
}
