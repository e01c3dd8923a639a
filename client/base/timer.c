#include "client/base/timer.h"

#include <event2/event.h>
#include <glib.h>
#include <math.h>

#define LONGEST_DELAY_S 1e9

struct timer {
    struct event *event;
    timer_fn *fire;
    void *data;
};

static void on_timeout(evutil_socket_t descriptor G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *data)
{
    const struct timer *timer = data;
    timer->fire(timer->data);
}

struct timer *timer_new(struct event_base *base, timer_fn *fire, void *data)
{
    struct timer *timer = g_new(struct timer, 1);
    *timer = (struct timer){evtimer_new(base, on_timeout, timer), fire, data};
    return timer;
}

void timer_destroy(struct timer *timer)
{
    if (!timer)
        return;
    event_free(timer->event);
    g_free(timer);
}

void timer_set(struct timer *timer, double delay_s)
{
    event_del(timer->event);
    if (!(delay_s > 0)) {
        event_active(timer->event, EV_TIMEOUT, 0);
        return;
    }
    int64_t microseconds = (int64_t)ceil(fmin(delay_s, LONGEST_DELAY_S) * 1e6);
    evtimer_add(timer->event, &((struct timeval){microseconds / 1000000, microseconds % 1000000}));
}

void timer_cancel(struct timer *timer)
{
    event_del(timer->event);
}

bool timer_is_set(const struct timer *timer)
{
    return evtimer_pending(timer->event, NULL);
}
