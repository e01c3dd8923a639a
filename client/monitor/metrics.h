/* The daemon's figures in Prometheus's text format. docs/monitoring.md lists them. */
#pragma once

#include <glib.h>

#include "client/core/services.h"

#define METRICS_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* Calls `done` once, now or later, with text that it borrows. */
typedef void metrics_fn(const GString *text, void *data);
void metrics_write(struct services *services, metrics_fn *done, void *data);
