/* The queue is played through in the order of its deadlines, the best that any order can do. Tasks on a card
 * take turns, so a card is one server. When even that order leaves a task little room, it and all that come
 * before it on its cards are at risk; until then the scheduler is free to follow shares and mixing rules. */
#include "client/sources/boinc/forecast.h"

#include <math.h>
#include <stdlib.h>

/* Allowances for estimates that are too low, and for uploading and reporting. */
static const double CAUTION = 1.5, MARGIN_S = 1800;

static int by_deadline(const void *left, const void *right)
{
    const struct forecast_task *a = left, *b = right;
    if (a->deadline_s != b->deadline_s)
        return a->deadline_s < b->deadline_s ? -1 : 1;
    return b->started - a->started;
}

static double cost_on(const struct forecast *forecast, const struct forecast_task *task, int card)
{
    return task->card == card ? task->amount : task->amount * forecast->kinds[task->kind].ratio[card];
}

/* The card that is free first, as the scheduler would choose, among those that make the deadline. Failing
 * that, the one on which it ends first; or -1. */
static int choose_card(const struct forecast *forecast, const struct forecast_task *task)
{
    if (task->card >= 0)
        return task->card;
    int soonest = -1, fastest = -1;
    double soonest_start = INFINITY, fastest_end = INFINITY;
    for (int i = 0; i < forecast->card_count; i++) {
        const struct forecast_card *card = &forecast->cards[i];
        if (card->places == 0 || forecast->kinds[task->kind].ratio[i] <= 0)
            continue;
        double start = card->tasks < card->places ? -1.0 / (card->tasks + 1) : card->busy_s;
        double end = card->busy_s + cost_on(forecast, task, i);
        if (start < soonest_start && end <= task->deadline_s) {
            soonest = i;
            soonest_start = start;
        }
        if (end < fastest_end) {
            fastest = i;
            fastest_end = end;
        }
    }
    return soonest >= 0 ? soonest : fastest;
}

static void play(struct forecast *forecast, struct forecast_task *task)
{
    struct forecast_kind *kind = &forecast->kinds[task->kind];
    int index = choose_card(forecast, task);
    bool overdue = !task->started && task->deadline_s <= 0;
    task->verdict = overdue ? FORECAST_OVERDUE : FORECAST_SAFE;
    task->remaining_s = index < 0 ? NAN : cost_on(forecast, task, index);
    task->start_s = index < 0 ? INFINITY : forecast->cards[index].busy_s;
    if (overdue || index < 0)
        return;

    struct forecast_card *card = &forecast->cards[index];
    double cost = task->remaining_s;
    /* While it runs it has only its turn of the card, and so had each task before it under a cap. */
    double end = fmax(card->busy_s, kind->capped_s * card->places) + cost * card->places;
    if (end * CAUTION / (1 - forecast->off_share) + MARGIN_S > task->deadline_s)
        task->verdict = FORECAST_AT_RISK;
    card->busy_s += cost;
    card->tasks++;
    kind->queued_s += cost;
    if (kind->cap > 0)
        kind->capped_s += cost / kind->cap;
}

static void spread_risk(struct forecast *forecast)
{
    g_autofree bool *pressed = g_new0(bool, forecast->card_count + 1);
    for (int i = forecast->task_count - 1; i >= 0; i--) {
        struct forecast_task *task = &forecast->tasks[i];
        const double *ratio = forecast->kinds[task->kind].ratio;
        bool own_risk = task->verdict == FORECAST_AT_RISK;
        for (int card = 0; card < forecast->card_count && task->verdict != FORECAST_OVERDUE; card++) {
            if (ratio[card] > 0 && (pressed[card] |= own_risk))
                task->verdict = FORECAST_AT_RISK;
        }
    }
}

void forecast_run(struct forecast *forecast)
{
    for (int i = 0; i < forecast->card_count; i++)
        forecast->cards[i].busy_s = forecast->cards[i].tasks = 0;
    for (int i = 0; i < forecast->kind_count; i++)
        forecast->kinds[i].capped_s = forecast->kinds[i].queued_s = 0;
    if (forecast->task_count > 0)
        qsort(forecast->tasks, (size_t)forecast->task_count, sizeof *forecast->tasks, by_deadline);
    for (int i = 0; i < forecast->task_count; i++)
        play(forecast, &forecast->tasks[i]);
    spread_risk(forecast);
}
