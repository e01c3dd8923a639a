#include "client/sensors/onlooker.h"

#include <event2/event.h>
#include <math.h>

#include "client/base/channel.h"
#include "client/base/timer.h"
#include "client/base/values.h"
#include "client/sampler/sampler.h"
#include "client/sensors/conditions.h"
#include "client/sensors/meter.h"

#define TICK_S 0.1
#define TICKS_A_READING 10
#define LAST_READING_S 0.25

/* A process's samples may come so long after it has left the board. Later ones show that it has stepped
 * aside. */
#define TRAILING_S 2.0

/* What the driver has said of one card. */
struct tally {
    double seen_s, own_s, known_s, strangers_s;
    bool sampled; /* the figures are NVIDIA's samples, and tell processes apart */
    struct conditions *conditions;
};

static void free_tally(void *tally)
{
    conditions_free(((struct tally *)tally)->conditions);
    g_free(tally);
}

struct onlooker {
    struct event_base *base;
    struct ledger *ledger;
    pid_t root;
    struct channel *sampler; /* NULL if it has gone */
    struct timer *timer;
    GHashTable *tallies; /* by PCI address */
    GHashTable *own;     /* processes that were seen to be the command's */
    unsigned ticks, unanswered;
    bool ending;
};

static bool is_own(struct onlooker *onlooker, const json_t *user, pid_t pid)
{
    if (pid == onlooker->root || values_has_integer(json_object_get(user, "parents"), onlooker->root) ||
        ledger_owns(onlooker->ledger, pid))
        g_hash_table_add(onlooker->own, GINT_TO_POINTER(pid));
    return g_hash_table_contains(onlooker->own, GINT_TO_POINTER(pid));
}

static void count_card(struct onlooker *onlooker, const json_t *card)
{
    const char *pci = values_get_text(card, "pci", "");
    struct tally *tally = g_hash_table_lookup(onlooker->tallies, pci);
    if (!tally) {
        g_hash_table_insert(onlooker->tallies, g_strdup(pci), tally = g_new0(struct tally, 1));
        tally->conditions = conditions_new(NULL, 0);
    }
    /* After the command's end, the card still counts as busy, but its clock is no longer the command's. */
    if (!onlooker->ending)
        conditions_add(tally->conditions, json_object_get(card, "sensors"), TICKS_A_READING * TICK_S);
    tally->sampled = g_str_equal(values_get_text(card, "source", ""), "nvml");
    double span_s = values_get_real(card, "span_s");
    tally->seen_s += span_s;
    const json_t *users = json_object_get(card, "users");
    for (size_t i = 0; i < json_array_size(users); i++) {
        const json_t *user = json_array_get(users, i);
        pid_t pid = values_get_int(user, "pid");
        double *sum = is_own(onlooker, user, pid)                                ? &tally->own_s
                      : ledger_knows(onlooker->ledger, pid, span_s + TRAILING_S) ? &tally->known_s
                                                                                 : &tally->strangers_s;
        *sum += values_get_real(user, "busy_s");
    }
}

static void on_reading(const json_t *message, void *data)
{
    struct onlooker *onlooker = data;
    const json_t *cards = json_object_get(message, "cards");
    for (size_t i = 0; i < json_array_size(cards); i++)
        count_card(onlooker, json_array_get(cards, i));
    onlooker->unanswered = 0;
}

static void on_sampler_gone(int status G_GNUC_UNUSED, void *data)
{
    struct onlooker *onlooker = data;
    g_clear_pointer(&onlooker->sampler, channel_destroy);
}

static void ask(struct onlooker *onlooker)
{
    if (!onlooker->sampler || onlooker->unanswered)
        return;
    onlooker->unanswered++;
    channel_send(onlooker->sampler, json_pack("{s[i] sb}", "roots", (int)onlooker->root, "nvml", true));
}

static void on_tick(void *data)
{
    struct onlooker *onlooker = data;
    if (onlooker->ending)
        return;
    ledger_follow(onlooker->ledger);
    if (onlooker->ticks++ % TICKS_A_READING == 0)
        ask(onlooker);
    timer_set(onlooker->timer, TICK_S);
}

struct onlooker *onlooker_start(struct event_base *base, struct ledger *ledger, pid_t root)
{
    static const struct channel_listener listener = {on_reading, on_sampler_gone};
    struct onlooker *onlooker = g_new(struct onlooker, 1);
    *onlooker =
        (struct onlooker){base, ledger, root, .own = g_hash_table_new(NULL, NULL),
                          .tallies = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_tally)};
    g_auto(GStrv) argv = sampler_command();
    onlooker->sampler = channel_open(base, argv, &listener, onlooker, NULL);
    onlooker->timer = timer_new(base, on_tick, onlooker);
    on_tick(onlooker);
    return onlooker;
}

static void read_last(struct onlooker *onlooker)
{
    ledger_follow(onlooker->ledger);
    onlooker->ending = true;
    ask(onlooker);
    timer_set(onlooker->timer, LAST_READING_S);
    while (onlooker->sampler && onlooker->unanswered && timer_is_set(onlooker->timer))
        event_base_loop(onlooker->base, EVLOOP_ONCE);
}

/* The card that the library names, or else the one on which the command was busiest. */
static struct tally find_tally(const struct onlooker *onlooker, const char *pci)
{
    const struct tally *found = *pci ? g_hash_table_lookup(onlooker->tallies, pci) : NULL;
    if (found)
        return *found;
    struct tally best = {0};
    GHashTableIter each;
    g_hash_table_iter_init(&each, onlooker->tallies);
    for (void *value; g_hash_table_iter_next(&each, NULL, &value);)
        if (((const struct tally *)value)->own_s > best.own_s)
            best = *(const struct tally *)value;
    return best;
}

/* Over all cards, since a process that uses several is one reason to need them. */
static struct estimate from_samples(const struct onlooker *onlooker, double elapsed_s)
{
    struct estimate sum = {0};
    GHashTableIter each;
    g_hash_table_iter_init(&each, onlooker->tallies);
    for (void *value; g_hash_table_iter_next(&each, NULL, &value);) {
        const struct tally *tally = value;
        if (!tally->sampled || tally->own_s <= 0)
            continue;
        struct estimate part =
            estimate_from_samples(tally->own_s, tally->known_s + tally->strangers_s, tally->seen_s);
        sum.gpu_s += part.gpu_s;
        sum.error_s += part.error_s + fmax(elapsed_s - tally->seen_s, 0);
    }
    return sum.gpu_s > 0 ? sum : (struct estimate){NAN, NAN};
}

struct onlooker_result onlooker_finish(struct onlooker *onlooker, double elapsed_s)
{
    read_last(onlooker);
    struct onlooker_result result = {.sum = ledger_sum(onlooker->ledger, elapsed_s)};
    struct tally tally = find_tally(onlooker, result.sum.card.pci);
    struct estimate_choice choice = estimate_choose(
        &(struct estimate_sources){result.sum.time, result.sum.unknown, from_samples(onlooker, elapsed_s),
                                   tally.strangers_s, result.sum.sharers, elapsed_s});
    struct estimate time = choice.time;
    const char *method = choice.probes       ? ESTIMATE_PROBES
                         : isnan(time.gpu_s) ? METER_UNAVAILABLE
                                             : METER_SAMPLES;
    result.note = choice.note;
    result.conditions = tally.conditions ? json_incref(conditions_members(tally.conditions)) : NULL;
    double wait_s = fmin(result.sum.others_s + tally.strangers_s, fmax(elapsed_s - time.gpu_s, 0));
    result.times =
        (struct times){elapsed_s, time.gpu_s, time.error_s, isnan(time.gpu_s) ? NAN : wait_s, NAN, NAN};
    g_strlcpy(result.times.gpu_method, method, sizeof result.times.gpu_method);

    g_clear_pointer(&onlooker->sampler, channel_destroy);
    timer_destroy(onlooker->timer);
    g_hash_table_unref(onlooker->tallies);
    g_hash_table_unref(onlooker->own);
    g_free(onlooker);
    return result;
}
