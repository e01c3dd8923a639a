/* One-shot timers on the event loop, in seconds. */
#pragma once

#include <stdbool.h>

struct event_base;
struct timer;
typedef void timer_fn(void *data);

/* The callback may set or destroy its own timer. */
struct timer *timer_new(struct event_base *base, timer_fn *fire, void *data);
void timer_destroy(struct timer *timer);

/* Replaces any earlier setting. Zero means as soon as the running callback has returned. */
void timer_set(struct timer *timer, double delay_s);
void timer_cancel(struct timer *timer);
bool timer_is_set(const struct timer *timer);
