/* The routes by which the user controls projects and tasks. They work with no daemon too. */
#pragma once

#include "client/core/api.h"
#include "client/core/source.h"

enum task_action { TASK_CANCEL, TASK_RETRY, TASK_SUSPEND, TASK_RESUME };

/* By URL, spelt in any way that `attach` takes, or by name. NULL if there is none. */
struct project *control_find_project(const struct queue *queue, const char *text);

/* After a detach the project may be gone. */
bool control_project(struct services *services, struct project *project, enum project_action action,
                     GError **error);

/* For a live task. A retry ends its waits, and those of its project's transfers. */
void control_task(struct services *services, struct task *task, enum task_action action);

void control_route_project(struct api_request *request);
void control_route_task(struct api_request *request);
