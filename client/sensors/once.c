/* One reading of the sensors, on a loop of its own. */
#include <event2/event.h>
#include <signal.h>

#include "client/base/channel.h"
#include "client/base/timer.h"
#include "client/base/values.h"
#include "client/sampler/sampler.h"
#include "client/sensors/sensors.h"

struct once {
    struct event_base *base;
    json_t *reading;
};

static void on_limit(void *data)
{
    event_base_loopbreak(((struct once *)data)->base);
}

static void on_reading(const json_t *message, void *data)
{
    ((struct once *)data)->reading = json_deep_copy(message);
    on_limit(data);
}

static void on_exited(int status G_GNUC_UNUSED, void *data)
{
    on_limit(data);
}

static json_t *attempt(bool with_nvml, double timeout_s)
{
    static const struct channel_listener listener = {on_reading, on_exited};
    struct once once = {.base = event_base_new()};
    if (!once.base)
        return NULL;
    g_auto(GStrv) argv = sampler_command();
    struct channel *channel = channel_open(once.base, argv, &listener, &once, NULL);
    if (channel) {
        struct timer *limit = timer_new(once.base, on_limit, &once);
        timer_set(limit, timeout_s);
        channel_send(channel, json_pack("{sb}", "nvml", with_nvml));
        event_base_dispatch(once.base);
        timer_destroy(limit);
        channel_destroy(channel);
    }
    event_base_free(once.base);
    return once.reading;
}

json_t *sensors_read_once(double timeout_s)
{
    void (*on_broken_pipe)(int) = signal(SIGPIPE, SIG_IGN);
    json_t *reading = attempt(true, timeout_s);
    if (!reading)
        reading = attempt(false, timeout_s);
    signal(SIGPIPE, on_broken_pipe);
    if (!reading)
        return json_pack("{s[] s[{ss ss}]}", "cards", "problems", "source", "sysfs", "reason",
                         "the sensors' reader did not answer");
    json_object_del(reading, "trees");
    json_t *cards = json_object_get(reading, "cards");
    for (size_t i = 0; i < json_array_size(cards); i++) {
        json_t *card = json_array_get(cards, i);
        json_object_set(json_object_get(card, "sensors"), "others", json_object_get(card, "users"));
        json_object_del(card, "users");
    }
    return reading;
}
