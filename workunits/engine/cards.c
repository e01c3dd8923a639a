#include "workunits/engine/cards.h"

#include <string.h>

#include "common/rusticl.h"

static void free_card(void *data)
{
    struct card *card = data;
    g_array_unref(card->routes);
    g_free(card);
}

GPtrArray *cards_new(void)
{
    return g_ptr_array_new_with_free_func(free_card);
}

static bool same_name(const char *a, const char *b)
{
    return a[0] && g_ascii_strcasecmp(a, b) == 0;
}

static bool is_anonymous(const struct device_info *info)
{
    return !info->pci[0] && !info->uuid[0];
}

/* Lower is better. A vendor's own driver comes before Mesa's, and an entry that says which card it is comes
 * before one that has to be matched by its model. */
#define RANKS 4
static unsigned rank(const struct device_info *info)
{
    return 2U * is_anonymous(info) + g_str_equal(info->platform, RUSTICL_PLATFORM);
}

/* Mesa adds to a model's name: "Mesa Intel(R) UHD Graphics 770 (ADL-S GT1)". */
static char *model_of(const struct device_info *info)
{
    char *model = g_strdup(info->name + (g_str_has_prefix(info->name, "Mesa ") ? strlen("Mesa ") : 0));
    char *details = g_strrstr(model, " (");
    if (details && (g_str_has_suffix(model, ")") || !strchr(details, ')')))
        *details = '\0';
    return model;
}

/* No platform lists a card twice, so twins pair off in the order of their lists. */
static bool has_model_elsewhere(const struct route *route, const struct card *card)
{
    g_autofree char *model = model_of(&route->info);
    bool found = false;
    for (unsigned i = 0; i < card->routes->len; i++) {
        const struct route *other = &g_array_index(card->routes, struct route, i);
        if (g_str_equal(other->backend, route->backend) &&
            other->info.platform_number == route->info.platform_number)
            return false;
        g_autofree char *other_model = model_of(&other->info);
        found |= same_name(model, other_model);
    }
    return found;
}

static bool leads_to(const struct route *route, const struct card *card)
{
    const struct device_info *info = &route->info;
    if (info->is_cpu || card->is_cpu)
        return info->is_cpu && card->is_cpu;
    bool same_api = strcmp(route->backend, g_array_index(card->routes, struct route, 0).backend) == 0;
    /* CUDA lists nothing twice: two entries at one address are partitions (MIG). */
    if (same_api && strcmp(route->backend, "cuda") == 0)
        return false;
    if (is_anonymous(info))
        return has_model_elsewhere(route, card);
    if (same_name(info->pci, card->pci))
        return true;
    /* APIs may differ over the PCI domain; within one, equal UUIDs at two addresses are a driver's filler. */
    return same_name(info->uuid, card->uuid) && !(same_api && info->pci[0] && card->pci[0]);
}

static void name_card(const GPtrArray *cards, struct card *card, const struct device_info *info)
{
    const char *known[] = {info->is_cpu ? "cpu" : "", info->uuid, info->pci};
    for (size_t i = 0; i < G_N_ELEMENTS(known); i++) {
        if (known[i][0] && !cards_find(cards, known[i])) {
            g_strlcpy(card->id, known[i], sizeof card->id);
            return;
        }
    }
    g_autofree char *model = g_ascii_strdown(info->name, -1);
    g_strcanon(model, G_CSET_a_2_z G_CSET_DIGITS, '-');
    unsigned number = 0;
    do
        g_snprintf(card->id, sizeof card->id, "%s-%u", model, number++);
    while (cards_find(cards, card->id));
}

static struct card *card_for(GPtrArray *cards, const struct route *route)
{
    unsigned gpus = 0;
    for (unsigned i = 0; i < cards->len; i++) {
        struct card *card = cards->pdata[i];
        if (leads_to(route, card))
            return card;
        gpus += !card->is_cpu;
    }
    struct card *card = g_new0(struct card, 1);
    name_card(cards, card, &route->info);
    card->is_cpu = route->info.is_cpu;
    card->routes = g_array_new(FALSE, FALSE, sizeof(struct route));
    g_ptr_array_insert(cards, (int)gpus, card);
    return card;
}

static void check_capability(struct device_info *info, uint32_t least)
{
    if (!info->refusal[0] && info->capability < least)
        g_snprintf(info->refusal, sizeof info->refusal,
                   "compute capability %u.%u, but min_cuda_capability asks for %u.%u", info->capability / 10,
                   info->capability % 10, least / 10, least % 10);
}

static void add_route(GPtrArray *cards, struct route route, uint32_t min_cuda_capability)
{
    if (strcmp(route.backend, "cuda") == 0)
        check_capability(&route.info, min_cuda_capability);
    struct card *card = card_for(cards, &route);
    g_array_insert_val(card->routes, strcmp(route.backend, "cpu") == 0 ? 0 : card->routes->len, route);
    if (!card->uuid[0] && !card->is_cpu)
        g_strlcpy(card->uuid, route.info.uuid, sizeof card->uuid);
    if (!card->pci[0] && !card->is_cpu)
        g_strlcpy(card->pci, route.info.pci, sizeof card->pci);
}

void cards_add(GPtrArray *cards, const char *backend, const struct device_info *infos, unsigned count,
               uint32_t min_cuda_capability)
{
    for (unsigned turn = 0; turn < RANKS; turn++)
        for (unsigned i = 0; i < count; i++)
            if (rank(&infos[i]) == turn)
                add_route(cards, (struct route){backend, infos[i]}, min_cuda_capability);
}

struct card *cards_find(const GPtrArray *cards, const char *name)
{
    for (unsigned i = 0; i < cards->len; i++) {
        struct card *card = cards->pdata[i];
        if (same_name(card->id, name) || same_name(card->uuid, name) || same_name(card->pci, name))
            return card;
    }
    return NULL;
}

/* The client does not say which platform it counted on, and may see fewer than we do. So each card's best
 * route is tried, then each card's second, and so on. */
struct card *cards_find_assigned(const GPtrArray *cards, const char *vendor, int place, int number)
{
    for (unsigned turn = 0, turns = 1; turn < turns; turn++) {
        for (unsigned i = 0; i < cards->len; i++) {
            struct card *card = cards->pdata[i];
            if (card->is_cpu || turn >= card->routes->len)
                continue;
            if (place >= 0)
                turns = MAX(turns, card->routes->len);
            const struct device_info *info = &g_array_index(card->routes, struct route, turn).info;
            if (g_regex_match_simple(vendor, info->vendor, G_REGEX_CASELESS | G_REGEX_RAW, 0) &&
                (place >= 0 ? (int)info->index_in_platform == place : number-- == 0))
                return card;
        }
    }
    return NULL;
}

struct route *card_choice(const struct card *card)
{
    for (unsigned i = 0; i < card->routes->len; i++) {
        struct route *route = &g_array_index(card->routes, struct route, i);
        if (!route->info.refusal[0])
            return route;
    }
    return NULL;
}

static double speed(const struct card *card)
{
    const struct route *route = card_choice(card);
    /* Drivers have been known to claim clocks of zero, and of millions. */
    return route ? (double)route->info.units * MAX(route->info.lanes, 1) *
                       CLAMP(route->info.clock_mhz, 500, 4000)
                 : -1;
}

struct card *cards_best(const GPtrArray *cards)
{
    struct card *best = NULL;
    for (unsigned i = 0; i < cards->len; i++) {
        struct card *card = cards->pdata[i];
        if (!card->is_cpu && (!best || speed(card) > speed(best)))
            best = card;
    }
    return best;
}
