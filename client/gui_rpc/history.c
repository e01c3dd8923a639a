/* The tasks that have left the queue in the last hour, from which tools make a history. */
#include "client/core/queue.h"
#include "client/gui_rpc/call.h"
#include "common/clock.h"

enum { KEPT_RESULTS = 2000, KEPT_S = 3600 };

struct old_result {
    double left_at; /* by clock_now() */
    char *xml;
};

static void drop_oldest(GQueue *history)
{
    g_autofree struct old_result *oldest = g_queue_pop_head(history);
    g_free(oldest->xml);
}

static void prune(GQueue *history)
{
    while (history->length > KEPT_RESULTS ||
           (history->head && clock_now() - ((struct old_result *)history->head->data)->left_at > KEPT_S))
        drop_oldest(history);
}

static void on_task(struct task *task, enum task_event event, void *history)
{
    if (event != TASK_EVENT_RETIRED)
        return;
    g_autoptr(GString) out = g_string_new(NULL);
    xml_open(out, "old_result");
    xml_put(out, "project_url", task->project->url);
    xml_put(out, "result_name", task->name);
    xml_put(out, "app_name", task->app);
    xml_put_integer(out, "exit_status", task->exit_code);
    xml_put_real(out, "elapsed_time", task->times.elapsed_s);
    xml_put_real(out, "cpu_time", task->times.cpu_s);
    xml_put_real(out, "completed_time", task->ended);
    xml_put_real(out, "create_time", clock_wall());
    xml_close(out, "old_result");
    struct old_result result = {clock_now(), g_strdup(out->str)};
    g_queue_push_tail(history, g_memdup2(&result, sizeof result));
    prune(history);
}

void history_start(struct gui_rpc *rpc)
{
    queue_observe(rpc->services->queue, on_task, &rpc->history);
}

void history_stop(struct gui_rpc *rpc)
{
    queue_unobserve(rpc->services->queue, on_task, &rpc->history);
    while (rpc->history.head)
        drop_oldest(&rpc->history);
}

void history_get(struct call *call)
{
    prune(&call->rpc->history);
    xml_open(call->out, "old_results");
    for (const GList *item = call->rpc->history.head; item; item = item->next)
        g_string_append(call->out, ((struct old_result *)item->data)->xml);
    xml_close(call->out, "old_results");
    call_end(call);
}
