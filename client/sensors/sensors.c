#include <math.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/base/channel.h"
#include "client/base/observers.h"
#include "client/base/timer.h"
#include "client/base/values.h"
#include "client/devices/devices.h"
#include "client/sampler/plausible.h"
#include "client/sampler/sampler.h"
#include "client/sensors/internal.h"
#include "common/clock.h"
#include "common/log.h"

#define BUSY_PERIOD_S 1.0
#define IDLE_PERIOD_S 20.0

/* A shorter span would hold too few of the driver's samples to mean anything. */
#define SHORTEST_PERIOD_S 0.45

/* Without a persistence daemon, NVML's start takes a second or two for each card. */
#define FIRST_TIMEOUT_S 45.0
#define TIMEOUT_S 8.0

/* When the child has failed twice running, the other vendors' cards are read without NVML for so long. */
#define WITHOUT_NVML_S 120.0

#define HISTORY_LENGTH 12
#define OTHERS_LIMIT 32

struct sensors {
    struct services *services;
    struct channel *channel;
    struct timer *next, *limit; /* the second is set while a reading is awaited */
    double asked_at, nvml_again_at;
    int failures, demands;
    bool hurried;
    json_t *cards, *history;
    GPtrArray *meters;
    GArray *observers;
    GArray *killed; /* pids of readers that have not been seen to exit */
};

static void plan(struct sensors *sensors)
{
    if (timer_is_set(sensors->limit))
        return;
    bool wanted = sensors->meters->len > 0 || (sensors->demands > 0 && json_array_size(sensors->cards) > 0);
    double period = sensors->hurried ? SHORTEST_PERIOD_S : wanted ? BUSY_PERIOD_S : IDLE_PERIOD_S;
    if (sensors->failures > 2)
        period = IDLE_PERIOD_S;
    timer_set(sensors->next, MAX(0, sensors->asked_at + period - clock_now()));
}

static bool is_same(const char *ours, const json_t *card, const char *key)
{
    return ours && g_ascii_strcasecmp(ours, values_get_text(card, key, "")) == 0;
}

/* Gives each device its card's readings, and each card its device's id and name. */
static void match_devices(void *data)
{
    const struct sensors *sensors = data;
    const GPtrArray *devices = devices_all(sensors->services->devices);
    for (unsigned i = 0; i < devices->len; i++) {
        struct device *device = devices->pdata[i];
        json_object_clear(device->sensors);
        for (size_t k = 0; k < json_array_size(sensors->cards); k++) {
            json_t *card = json_array_get(sensors->cards, k);
            if (!is_same(device->uuid, card, "uuid") && !is_same(device->pci, card, "pci"))
                continue;
            json_object_update_new(
                card, json_pack("{so so}", "id", values_text(device->id), "name", values_text(device->name)));
            json_object_update(device->sensors, json_object_get(card, "sensors"));
        }
    }
}

static void publish(struct sensors *sensors, json_t *cards)
{
    json_decref(sensors->cards);
    sensors->cards = cards;
    match_devices(sensors);
}

static void announce(const struct sensors *sensors)
{
    g_autoptr(GArray) observers = g_array_copy(sensors->observers);
    for (unsigned i = 0; i < observers->len; i++) {
        struct observer observer = g_array_index(observers, struct observer, i);
        ((sensors_observer *)observer.function)(observer.data);
    }
}

static bool is_ours(const struct sensors *sensors, const json_t *user)
{
    for (unsigned i = 0; i < sensors->meters->len; i++)
        if (meter_owns(sensors->meters->pdata[i], user))
            return true;
    return values_has_integer(json_object_get(user, "parents"), getpid());
}

bool sensors_is_seated(const struct sensors *sensors, const json_t *user, bool stock)
{
    for (unsigned i = 0; i < sensors->meters->len; i++)
        if (meter_owns(sensors->meters->pdata[i], user))
            return meter_is_seated(sensors->meters->pdata[i], stock);
    return !stock && values_has_integer(json_object_get(user, "parents"), getpid());
}

/* A process with no name may be one of ours under another pid, so it is listed but takes none of the energy.
 */
static void name_others(const struct sensors *sensors, json_t *card)
{
    json_t *others = json_array();
    double span_s = values_get_reading(card, "span_s"), busy_s = 0, foreign_s = 0;
    const json_t *users = json_object_get(card, "users");
    for (size_t i = 0; i < json_array_size(users); i++) {
        const json_t *user = json_array_get(users, i);
        const char *name = values_get_text(user, "name", NULL);
        double used_s = values_get_real(user, "busy_s");
        busy_s += used_s;
        if (is_ours(sensors, user))
            continue;
        foreign_s += name && !g_str_has_prefix(name, "nvidia-cuda-mps") ? used_s : 0;
        json_t *other =
            json_pack("{sO so so so}", "pid", json_object_get(user, "pid"), "name", values_text(name),
                      "memory_bytes", values_real(values_get_reading(user, "memory_bytes")), "share",
                      values_real(span_s > 0 ? MIN(used_s / span_s, 1) : NAN));
        json_array_insert_new(others, used_s > 0 ? 0 : json_array_size(others), other);
        json_array_remove(others, OTHERS_LIMIT);
    }
    json_object_set_new(json_object_get(card, "sensors"), "others", others);
    json_object_set_new(card, "foreign", json_real(busy_s > 0 ? foreign_s / busy_s : 0));
}

static void find_power(const json_t *earlier, json_t *card)
{
    json_t *now = json_object_get(card, "sensors");
    double seconds = values_get_real(card, "time") - values_get_real(earlier, "time");
    double counted = plausible_power(values_get_reading(json_object_get(earlier, "sensors"), "energy_j"),
                                     values_get_reading(now, "energy_j"), seconds);
    if (!json_object_get(now, "power_w"))
        plausible_set(now, "power_w", counted); /* Intel has only the counter */
    /* A long mean would be mostly of idle time. */
    bool recent = !isnan(counted) && seconds < TIMEOUT_S;
    json_object_set_new(card, "mean_power_w",
                        values_real(recent ? counted : values_get_reading(now, "power_w")));
}

static void on_reading(const json_t *message, void *data)
{
    struct sensors *sensors = data;
    timer_cancel(sensors->limit);
    sensors->failures = 0;
    json_t *reading = json_deep_copy(message), *cards = json_object_get(reading, "cards");
    json_auto_t *earlier = json_incref(sensors->cards);
    publish(sensors, json_incref(cards));
    for (unsigned i = 0; i < sensors->meters->len; i++)
        meter_take(sensors->meters->pdata[i], reading, sensors->asked_at);
    for (size_t i = 0; i < json_array_size(cards); i++) {
        json_t *card = json_array_get(cards, i);
        name_others(sensors, card);
        find_power(values_find(earlier, "id", values_get_text(card, "id", "")), card);
    }
    match_devices(sensors);
    json_array_append_new(sensors->history, reading);
    if (json_array_size(sensors->history) > HISTORY_LENGTH)
        json_array_remove(sensors->history, 0);
    announce(sensors);
    plan(sensors);
}

static void give_up(struct sensors *sensors, const char *why)
{
    if (sensors->failures++ == 0)
        log_warning("the cards' sensors cannot be read: %s", why);
    if (sensors->failures >= 2)
        sensors->nvml_again_at = clock_now() + WITHOUT_NVML_S;
    g_clear_pointer(&sensors->channel, channel_destroy);
    timer_cancel(sensors->limit);
    publish(sensors, json_array());
    announce(sensors);
    sensors->hurried = true;
    plan(sensors);
}

static void on_exited(int status G_GNUC_UNUSED, void *data)
{
    give_up(data, "their reader has died");
}

static void on_limit(void *data)
{
    struct sensors *sensors = data;
    pid_t pid = channel_pid(sensors->channel);
    g_array_append_val(sensors->killed, pid);
    give_up(sensors, "the driver does not answer");
}

/* One that is stuck inside the driver cannot die, and another would only join it there. */
static bool reap_killed(struct sensors *sensors)
{
    for (unsigned i = sensors->killed->len; i-- > 0;)
        if (waitpid(g_array_index(sensors->killed, pid_t, i), NULL, WNOHANG) != 0)
            g_array_remove_index(sensors->killed, i);
    return sensors->killed->len == 0;
}

static void ask(void *data)
{
    static const struct channel_listener listener = {on_reading, on_exited};
    struct sensors *sensors = data;
    sensors->asked_at = clock_now();
    sensors->hurried = false;
    bool with_nvml = reap_killed(sensors) && sensors->asked_at >= sensors->nvml_again_at;
    bool fresh = !sensors->channel;
    g_autoptr(GError) error = NULL;
    g_auto(GStrv) argv = fresh ? sampler_command() : NULL;
    if (fresh &&
        !(sensors->channel = channel_open(sensors->services->base, argv, &listener, sensors, &error))) {
        give_up(sensors, error->message);
        return;
    }
    json_t *roots = json_array();
    for (unsigned i = 0; i < sensors->meters->len; i++)
        json_array_append_new(roots, json_integer(meter_root(sensors->meters->pdata[i])));
    channel_send(sensors->channel, json_pack("{so sb}", "roots", roots, "nvml", with_nvml));
    timer_set(sensors->limit, json_array_size(sensors->cards) ? TIMEOUT_S : FIRST_TIMEOUT_S);
}

void *sensors_start(struct services *services, GError **error G_GNUC_UNUSED)
{
    struct sensors *sensors = g_new(struct sensors, 1);
    *sensors = (struct sensors){.services = services,
                                .next = timer_new(services->base, ask, sensors),
                                .limit = timer_new(services->base, on_limit, sensors),
                                .cards = json_array(),
                                .history = json_array(),
                                .meters = g_ptr_array_new(),
                                .killed = g_array_new(FALSE, FALSE, sizeof(pid_t)),
                                .observers = observers_create()};
    devices_observe(services->devices, match_devices, sensors);
    timer_set(sensors->next, 0);
    return services->sensors = sensors;
}

void sensors_stop(void *module)
{
    struct sensors *sensors = module;
    sensors->services->sensors = NULL;
    devices_unobserve(sensors->services->devices, match_devices, sensors);
    for (unsigned i = 0; i < sensors->meters->len; i++)
        meter_detach(sensors->meters->pdata[i]);
    g_clear_pointer(&sensors->channel, channel_destroy);
    timer_destroy(sensors->next);
    timer_destroy(sensors->limit);
    json_decref(sensors->cards);
    json_decref(sensors->history);
    g_ptr_array_unref(sensors->meters);
    g_array_unref(sensors->observers);
    g_array_unref(sensors->killed);
    g_free(sensors);
}

json_t *sensors_cards(const struct sensors *sensors)
{
    return sensors->cards;
}

const json_t *sensors_history(const struct sensors *sensors)
{
    return sensors->history;
}

struct event_base *sensors_base(const struct sensors *sensors)
{
    return sensors->services->base;
}

void sensors_observe(struct sensors *sensors, sensors_observer *observer, void *data)
{
    observers_add(sensors->observers, (observer_fn *)observer, data);
}

void sensors_unobserve(struct sensors *sensors, sensors_observer *observer, void *data)
{
    observers_remove(sensors->observers, (observer_fn *)observer, data);
}

void sensors_hurry(struct sensors *sensors)
{
    sensors->hurried = true;
    plan(sensors);
}

void sensors_refresh(struct sensors *sensors)
{
    if (clock_now() - sensors->asked_at > BUSY_PERIOD_S)
        sensors_hurry(sensors);
}

void sensors_demand(struct sensors *sensors, bool on)
{
    sensors->demands += on ? 1 : -1;
    plan(sensors);
}

void sensors_add_meter(struct sensors *sensors, struct meter *meter)
{
    g_ptr_array_add(sensors->meters, meter);
    plan(sensors);
}

void sensors_remove_meter(struct sensors *sensors, struct meter *meter)
{
    g_ptr_array_remove(sensors->meters, meter);
}
