/* What the settings ask of the processes on a card that share it through the library's boards. */
#pragma once

#include "client/core/services.h"
#include "client/core/task.h"
#include "client/sensors/ledger.h"

/* Whether a task keeps to windows and weights: it is our own search, or the library is at work in it. */
bool orders_reach(const struct task *task);

/* For a task that has a device. */
struct ledger_orders orders_for(const struct services *services, const struct task *task);

/* A device's worker stands for all its tasks. */
struct worker_orders {
    bool company;         /* it has tasks, and so has an application with the library */
    bool weighted;        /* their weights differ */
    double weight, share; /* and its part of them all */
};

struct worker_orders orders_for_worker(const struct services *services, const struct device *device);
