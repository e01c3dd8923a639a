#include "client/sources/boinc/fetch.h"

#include <math.h>

static const double HALF_LIFE_S = 10 * 86400;

/* A project whose server asks for no longer a delay than this keeps its turn, unless a card is about to idle.
 */
static const double SHORT_WAIT_S = 300;

double fetch_decay(double usage, double elapsed_s)
{
    return usage * exp2(-fmax(elapsed_s, 0) / HALF_LIFE_S);
}

/* Queued work counts as used, or one project would be asked again and again before any of it ran. */
static double commitment(const struct forecast *forecast, const struct fetch_policy *policy, int project)
{
    double sum = 0;
    for (int i = 0; i < forecast->kind_count; i++) {
        const struct forecast_kind *kind = &forecast->kinds[i];
        double weight = 0, cards = 0;
        for (int card = 0; kind->project == project && card < forecast->card_count; card++) {
            weight += kind->ratio[card] > 0 ? policy->weights[card] : 0;
            cards += kind->ratio[card] > 0;
        }
        sum += cards > 0 ? kind->queued_s * weight / cards : 0;
    }
    return sum;
}

static void rank(const struct forecast *forecast, const struct fetch_policy *policy,
                 struct fetch_project *projects, int count)
{
    double shares = 0, total = 0;
    for (int i = 0; i < count; i++) {
        projects[i].priority = projects[i].usage + commitment(forecast, policy, i);
        total += projects[i].priority;
        shares += projects[i].share;
    }
    for (int i = 0; i < count; i++) {
        double had = total > 0 ? projects[i].priority / total : 0;
        projects[i].priority = projects[i].share > 0 ? -had * shares / projects[i].share : -1e9 - had;
    }
}

/* How long the project's capped applications have work for; -1 if it has none. */
static double capped_backlog(const struct forecast *forecast, int project, enum boinc_resource resource)
{
    double longest = -1;
    for (int i = 0; i < forecast->kind_count; i++) {
        const struct forecast_kind *kind = &forecast->kinds[i];
        for (int card = 0; kind->project == project && kind->cap > 0 && card < forecast->card_count; card++) {
            if (kind->ratio[card] > 0 && forecast->cards[card].resource == resource)
                longest = fmax(longest, kind->capped_s);
        }
    }
    return longest;
}

/* What the project's cards lack, whoever is to supply it. */
static struct fetch_wish find_need(const struct forecast *forecast, const struct fetch_policy *policy,
                                   const struct fetch_project *project, enum boinc_resource resource)
{
    struct fetch_wish need = {.delay_s = INFINITY};
    for (int i = 0; i < forecast->card_count; i++) {
        const struct forecast_card *card = &forecast->cards[i];
        if (card->resource != resource || card->places == 0 || !project->cards[i])
            continue;
        /* A request cannot name a card, so a whole buffer for a picky one might all go to the others. */
        double most_s = project->picky && project->picky[i] ? 1 : INFINITY;
        need.seconds += CLAMP(policy->high_s - card->busy_s, 0, most_s);
        need.free_places += MAX(card->places - card->tasks, 0);
        need.delay_s = fmin(need.delay_s, card->busy_s);
    }
    if (isinf(need.delay_s))
        return (struct fetch_wish){.reason = FETCH_NO_DEVICE};
    if (project->blocked[resource])
        return (struct fetch_wish){.reason = FETCH_BLOCKED};
    if (need.free_places == 0 && need.seconds == 0)
        return (struct fetch_wish){.reason = FETCH_FULL};
    need.reason = need.free_places > 0 || need.delay_s < policy->low_s ? FETCH_ASK : FETCH_TOP_UP;
    return need;
}

static bool is_wanted(const struct fetch_wish *wish)
{
    return wish->reason == FETCH_ASK || wish->reason == FETCH_TOP_UP;
}

static void apply_limits(struct fetch_wish *wish, const struct fetch_policy *policy,
                         const struct fetch_project *project, double backlog_s)
{
    if (project->share == 0) {
        wish->seconds = 0;
        if (wish->free_places == 0)
            *wish = (struct fetch_wish){.reason = FETCH_BACKUP};
    }
    if (project->cap == 0 || !is_wanted(wish))
        return;
    /* Places that the cap keeps empty would ask for ever, so the capped work's own length decides. */
    if (backlog_s > policy->low_s) {
        *wish = (struct fetch_wish){.reason = FETCH_CAPPED};
        return;
    }
    wish->seconds = fmin(wish->seconds, project->cap * (policy->high_s - fmax(backlog_s, 0)));
    wish->free_places = backlog_s > 0 ? 0 : MIN(wish->free_places, project->cap);
}

static bool covers(const struct forecast *forecast, const struct fetch_project *rival,
                   const struct fetch_project *project, enum boinc_resource resource, double low_s)
{
    for (int i = 0; i < forecast->card_count; i++) {
        const struct forecast_card *card = &forecast->cards[i];
        bool hungry = card->places > 0 && (card->busy_s < low_s || card->tasks < card->places);
        if (card->resource == resource && hungry && project->cards[i] && !rival->cards[i])
            return false;
    }
    return true;
}

/* The project furthest below its share goes first, and takes only its share of what is missing. */
static void settle_turns(const struct forecast *forecast, const struct fetch_policy *policy,
                         struct fetch_project *projects, int count, enum boinc_resource resource)
{
    g_autofree bool *contends = g_new(bool, count + 1);
    double shares = 0;
    for (int i = 0; i < count; i++) {
        const struct fetch_wish *wish = &projects[i].wishes[resource];
        double timeout_s = wish->free_places > 0 ? 0 : fmin(SHORT_WAIT_S, wish->delay_s);
        contends[i] = is_wanted(wish) && projects[i].wait_s <= timeout_s;
        shares += contends[i] ? projects[i].share : 0;
    }
    for (int i = 0; i < count; i++) {
        struct fetch_wish *wish = &projects[i].wishes[resource];
        int first = i;
        for (int j = 0; j < count && is_wanted(wish); j++) {
            double lead = projects[j].priority - projects[first].priority;
            if (contends[j] && (lead > 0 || (lead == 0 && j < first)) &&
                covers(forecast, &projects[j], &projects[i], resource, policy->low_s))
                first = j;
        }
        if (first != i)
            *wish = (struct fetch_wish){.reason = FETCH_OUTRANKED, .rival = first};
        else if (contends[i] && shares > 0)
            wish->seconds *= projects[i].share / shares;
    }
}

void fetch_decide(const struct forecast *forecast, const struct fetch_policy *policy,
                  struct fetch_project *projects, int project_count)
{
    rank(forecast, policy, projects, project_count);
    for (enum boinc_resource resource = 0; resource < BOINC_RESOURCES; resource++) {
        for (int i = 0; i < project_count; i++) {
            struct fetch_wish *wish = &projects[i].wishes[resource];
            *wish = find_need(forecast, policy, &projects[i], resource);
            if (is_wanted(wish))
                apply_limits(wish, policy, &projects[i], capped_backlog(forecast, i, resource));
        }
        settle_turns(forecast, policy, projects, project_count, resource);
    }
}
