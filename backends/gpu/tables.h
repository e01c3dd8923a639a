/* The filter bank's window, factors and gains. */
#pragma once

#include "backends/gpu/shape.h"
#include "backends/kernels/channels.h"

void tables_fill(struct channel_tables *tables, const struct shape *shape);
