#include "client/scheduler/usage.h"

#include <math.h>

#include "client/base/values.h"
#include "client/scheduler/stint.h"
#include "client/sensors/conditions.h"
#include "client/sensors/sensors.h"
#include "common/clock.h"

/* A task's share of the card is judged over at least this much of its running time. */
#define SHARE_SPAN_S 3.0
#define LEAST_SHARE 0.001

/* A desktop is on the card all day. A neighbour is one that has taken this much, and this part, of the time.
 */
#define NEIGHBOUR_S 1.0
#define NEIGHBOUR_SHARE 0.03
#define NEIGHBOUR_LIMIT 64

struct account {
    struct task *task;
    char *card;
    double entered_at;
    double energy_j; /* up to the latest reading that had a power */
    double claim_s;  /* its part of the card's time since then */
    double power_w;  /* that a claim is worth, by that reading; NAN before any */
    double share;    /* of the card, lately; NAN if unknown */
    struct times mark;
    struct conditions *conditions;
    json_t *neighbours; /* name -> seconds */
};

struct usage {
    struct services *services;
    GPtrArray *accounts;
    double settled_at;
};

static void free_account(void *data)
{
    struct account *account = data;
    g_free(account->card);
    conditions_free(account->conditions);
    json_decref(account->neighbours);
    g_free(account);
}

static const json_t *card_of(const struct usage *usage, const struct account *account)
{
    return values_find(sensors_cards(usage->services->sensors), "id", account->card);
}

static void judge_share(struct account *account)
{
    const struct times *times = &account->task->times;
    double span_s = times->elapsed_s - account->mark.elapsed_s;
    double share = (times->gpu_s - account->mark.gpu_s) / span_s;
    if (isfinite(share) && (span_s >= SHARE_SPAN_S || isnan(account->share)))
        account->share = MAX(share, LEAST_SHARE);
    if (span_s >= SHARE_SPAN_S || isnan(account->mark.gpu_s))
        account->mark = *times;
}

/* Its part among the tasks on its card: by GPU time, and an equal one where that is not known. */
static double part_of(const struct usage *usage, const struct account *account)
{
    double sum = 0, known = 0, count = 0;
    for (unsigned i = 0; i < usage->accounts->len; i++) {
        const struct account *other = usage->accounts->pdata[i];
        if (!g_str_equal(other->card, account->card))
            continue;
        count++;
        known += !isnan(other->share);
        sum += isnan(other->share) ? 0 : other->share;
    }
    return isnan(account->share) ? 1 / count : known / count * account->share / sum;
}

static void note_conditions(struct account *account, const json_t *sensors, double seconds)
{
    conditions_add(account->conditions, sensors, seconds);
    json_t *members = conditions_members(account->conditions);
    for (void *at = json_object_iter(members); at; at = json_object_iter_next(members, at))
        task_set_extra(account->task, json_object_iter_key(at), json_deep_copy(json_object_iter_value(at)));
}

/* A task that ends between readings is charged at the latest power, so even the shortest has its part. */
static void show_energy(const struct account *account)
{
    account->task->times.energy_j = account->energy_j + account->claim_s * account->power_w;
}

/* Brings the accounts up to now. It must precede any change in who uses a card. */
static void settle(struct usage *usage)
{
    double now = clock_now(), seconds = now - usage->settled_at;
    usage->settled_at = now;
    for (unsigned i = 0; i < usage->accounts->len; i++)
        judge_share(usage->accounts->pdata[i]);
    for (unsigned i = 0; i < usage->accounts->len; i++) {
        struct account *account = usage->accounts->pdata[i];
        account->claim_s += seconds * part_of(usage, account);
        note_conditions(account, json_object_get(card_of(usage, account), "sensors"), seconds);
        show_energy(account);
    }
}

static void note_others(struct account *account, const json_t *card)
{
    const json_t *others = json_object_get(json_object_get(card, "sensors"), "others");
    double stay_s = clock_now() - account->entered_at;
    for (size_t i = 0; i < json_array_size(others); i++) {
        const char *name = values_get_text(json_array_get(others, i), "name", NULL);
        double used_s = values_get_real(json_array_get(others, i), "share") *
                        MIN(values_get_real(card, "span_s"), stay_s);
        if (!name || used_s == 0 || json_object_size(account->neighbours) > NEIGHBOUR_LIMIT)
            continue;
        used_s += values_get_real(account->neighbours, name);
        json_object_set_new(account->neighbours, name, json_real(used_s));
        if (used_s >= MIN(NEIGHBOUR_S, stay_s / 4) && used_s >= NEIGHBOUR_SHARE * MAX(stay_s, 10))
            stint_note_neighbour(account->task, name, NULL);
    }
}

static double our_power(const json_t *card)
{
    return values_get_reading(card, "mean_power_w") * (1 - values_get_real(card, "foreign"));
}

static void on_reading(void *data)
{
    struct usage *usage = data;
    settle(usage);
    for (unsigned i = 0; i < usage->accounts->len; i++) {
        struct account *account = usage->accounts->pdata[i];
        const json_t *card = card_of(usage, account);
        note_others(account, card);
        if (isnan(our_power(card)))
            continue;
        account->power_w = our_power(card);
        account->energy_j += account->claim_s * account->power_w;
        account->claim_s = 0;
        show_energy(account);
    }
}

void usage_enter(struct usage *usage, struct task *task, const char *card)
{
    if (!usage)
        return;
    usage_leave(usage, task);
    settle(usage);
    struct account *account = g_new(struct account, 1);
    *account = (struct account){.task = task,
                                .card = g_strdup(card),
                                .entered_at = clock_now(),
                                .energy_j = task->shared_span_s > 0 ? task->times.energy_j : 0,
                                .share = NAN,
                                .mark = task->times,
                                .neighbours = json_object()};
    account->power_w = our_power(card_of(usage, account));
    /* fmin passes over a GPU time that is unknown. */
    account->conditions =
        conditions_new(task->extra, fmin(task->times.gpu_s + task->times.wait_s, task->shared_span_s));
    for (unsigned i = 0; i < usage->accounts->len; i++) {
        const struct account *other = usage->accounts->pdata[i];
        if (!g_str_equal(other->card, card))
            continue;
        stint_note_neighbour(task, other->task->app, other->task->app_version);
        stint_note_neighbour(other->task, task->app, task->app_version);
    }
    g_ptr_array_add(usage->accounts, account);
    show_energy(account);
    sensors_demand(usage->services->sensors, true);
}

void usage_leave(struct usage *usage, struct task *task)
{
    for (unsigned i = 0; usage && i < usage->accounts->len; i++) {
        if (((struct account *)usage->accounts->pdata[i])->task != task)
            continue;
        settle(usage);
        g_ptr_array_remove_index(usage->accounts, i);
        sensors_demand(usage->services->sensors, false);
        return;
    }
}

unsigned usage_count(const struct usage *usage, const char *card)
{
    unsigned count = 0;
    for (unsigned i = 0; i < usage->accounts->len; i++)
        count += g_str_equal(((struct account *)usage->accounts->pdata[i])->card, card);
    return count;
}

void *usage_start(struct services *services, GError **error G_GNUC_UNUSED)
{
    struct usage *usage = g_new(struct usage, 1);
    *usage = (struct usage){services, g_ptr_array_new_with_free_func(free_account), clock_now()};
    sensors_observe(services->sensors, on_reading, usage);
    return services->usage = usage;
}

void usage_stop(void *module)
{
    struct usage *usage = module;
    usage->services->usage = NULL;
    sensors_unobserve(usage->services->sensors, on_reading, usage);
    g_ptr_array_unref(usage->accounts);
    g_free(usage);
}
