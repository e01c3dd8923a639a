/* init_data.xml, from which an application learns of its task, its card and its host. */
#pragma once

#include "client/core/services.h"
#include "client/core/task.h"

/* The elements within the root, but for client_pid and wu_cpu_time. The caller frees it. */
char *init_data_make(const struct services *services, const struct task *task);

/* BOINC's gpu_device_num: CUDA's number if CUDA lists the card, else its place in its OpenCL platform. */
int init_data_device_number(const struct device *device);
