/* The filter bank's window, factors and gains. */
#pragma once

#include "backends/kernels/channels.h"

void tables_fill(struct channel_tables *tables);
