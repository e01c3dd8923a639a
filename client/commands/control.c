/* The commands `project` and `task`. */
#include "client/base/values.h"
#include "client/commands/call.h"
#include "client/commands/output.h"
#include "common/error.h"

#define PROJECT_ACTIONS "update|suspend|resume|no-new-work|allow-work|reset|detach"
#define TASK_ACTIONS "cancel|retry|suspend|resume"

/* The daemon checks too, but this is a mistake of usage, and most often one of order. */
static bool check_action(const struct invocation *invocation, const char *actions, GError **error)
{
    const char *last = invocation->operands[g_strv_length(invocation->operands) - 1];
    g_auto(GStrv) known = g_strsplit(actions, "|", -1);
    return g_strv_contains((const char *const *)known, last) ||
           error_set(error, ERROR_USAGE, "'%s' is none of %s; the action comes last", last, actions);
}

static bool post(const struct invocation *invocation, const char *path, json_t *body, GError **error)
{
    json_auto_t *reply = call_api(invocation, "POST", path, body, error);
    g_auto(GStrv) lines = values_to_strv(json_object_get(reply, "done"));
    for (char **line = lines; *line; line++)
        output_line("%s", *line);
    return reply != NULL;
}

static bool control_project(const struct invocation *invocation, GError **error)
{
    if (!check_action(invocation, PROJECT_ACTIONS, error))
        return false;
    json_t *body = json_pack("{so so}", "url", values_text(invocation->operands[0]), "action",
                             values_text(invocation->operands[1]));
    return post(invocation, "/api/project", body, error);
}

static bool control_tasks(const struct invocation *invocation, GError **error)
{
    if (!check_action(invocation, TASK_ACTIONS, error))
        return false;
    json_t *names = values_from_strv(invocation->operands);
    size_t last = json_array_size(names) - 1;
    json_t *body = json_pack("{so sO}", "names", names, "action", json_array_get(names, last));
    json_array_remove(names, last);
    return post(invocation, "/api/task", body, error);
}

const struct command project_command = {"project", "URL " PROJECT_ACTIONS, "Control a project", NULL, 2,
                                        2,         .run = control_project};
const struct command task_command = {"task",   "NAME... " TASK_ACTIONS, "Control tasks", NULL, 2,
                                     G_MAXINT, .run = control_tasks};
