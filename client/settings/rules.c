#include "client/settings/rules.h"

#include "client/settings/value.h"
#include "common/error.h"

#define CARD_LIMIT 256
#define CLAIM_LIMIT 128

static bool lists(const char *list, const char *name, const char *other_name)
{
    g_auto(GStrv) words = setting_split(list);
    for (char **word = words; *word; word++)
        if (setting_names(*word, name) || setting_names(*word, other_name))
            return true;
    return false;
}

const char *rules_exclusion(const struct settings *settings, const struct setting_scope *scope)
{
    const char *allowed = settings_text(settings, "use_gpus", scope);
    return !*allowed || lists(allowed, scope->gpu, scope->gpu_pci) ? NULL
                                                                   : "use_gpus keeps the ready tasks off it";
}

bool rules_keep_apart(const struct settings *settings, const struct setting_scope *a,
                      const struct setting_scope *b)
{
    /* An application's own list adds to its project's. */
    for (int side = 0; side < 4; side++) {
        const struct setting_scope *own = side % 2 ? a : b, *other = side % 2 ? b : a;
        struct setting_scope scope = {.project = own->project, .app = side < 2 ? own->app : NULL};
        if (lists(settings_text(settings, "never_with", &scope), other->project, other->app))
            return true;
    }
    return false;
}

static bool is_rule(const struct setting_value *value, const char *name)
{
    return g_str_equal(value->setting->name, name);
}

/* The scope in which a value of min_per_gpu asks for places on a card; false if it asks for none there. */
static bool claims(const struct settings *settings, const struct setting_value *value,
                   struct setting_scope card, struct setting_scope *scope)
{
    *scope = (struct setting_scope){card.gpu, card.gpu_pci, value->project, value->app};
    return is_rule(value, "min_per_gpu") && settings_value(settings, "min_per_gpu", scope) == value &&
           settings_int(settings, "min_per_gpu", scope) > 0 && !rules_exclusion(settings, scope);
}

/* Any count may come of `auto`. */
static double part_claimed(const struct settings *settings, const struct setting_scope *scope)
{
    int places = settings_int(settings, "tasks_per_gpu", scope);
    return places ? settings_real(settings, "min_per_gpu", scope) / places : 0;
}

static bool check_limits(const struct settings *settings, const struct setting_scope *scope, GError **error)
{
    static const char *const limits[] = {"tasks_per_gpu", "max_per_gpu", "max_concurrent"};
    for (size_t i = 0; i < G_N_ELEMENTS(limits); i++) {
        int most = settings_int(settings, limits[i], scope);
        if (most && most < settings_int(settings, "min_per_gpu", scope))
            return error_set(error, ERROR_VALUE, "%s is %d (%s)", limits[i], most,
                             settings_origin(settings, limits[i], scope));
    }
    return true;
}

/* A project's claim and an application's may be for the same tasks, so only like claims are added. */
static bool check_rivals(const struct settings *settings, const struct setting_scope *scope, GError **error)
{
    const GPtrArray *values = settings_values(settings);
    double part = 0;
    for (unsigned i = 0; i < values->len; i++) {
        const struct setting_value *rival = values->pdata[i];
        struct setting_scope other;
        if (!claims(settings, rival, *scope, &other))
            continue;
        if (rival != settings_value(settings, "min_per_gpu", scope) &&
            rules_keep_apart(settings, scope, &other))
            return error_set(error, ERROR_VALUE,
                             "never_with keeps it from the tasks of another min_per_gpu (%s)", rival->origin);
        if (!other.app == !scope->app && !other.project == !scope->project)
            part += part_claimed(settings, &other);
    }
    return part <= 1 + 1e-6 ||
           error_set(error, ERROR_VALUE,
                     "with the other values of min_per_gpu it exceeds tasks_per_gpu = %s (%s)",
                     settings_text(settings, "tasks_per_gpu", scope),
                     settings_origin(settings, "tasks_per_gpu", scope));
}

static bool check_least(const struct settings *settings, const struct setting_value *value,
                        const GArray *cards, GError **error)
{
    g_autoptr(GError) cause = NULL;
    for (unsigned i = 0; i < cards->len; i++) {
        struct setting_scope scope;
        if (!claims(settings, value, g_array_index(cards, struct setting_scope, i), &scope))
            continue;
        g_clear_error(&cause);
        if (check_limits(settings, &scope, &cause) && check_rivals(settings, &scope, &cause))
            return true;
    }
    return !cause || error_set(error, ERROR_VALUE, "%s: min_per_gpu = %s can never be met: %s", value->origin,
                               value->text, cause->message);
}

static bool check_cooling(const struct settings *settings, const GArray *cards, GError **error)
{
    for (unsigned i = 0; i < cards->len; i++) {
        const struct setting_scope *card = &g_array_index(cards, struct setting_scope, i);
        double limit = settings_real(settings, "temperature_limit", card);
        double hysteresis = settings_real(settings, "temperature_hysteresis", card);
        if (limit > 0 && limit <= hysteresis)
            return error_set(error, ERROR_VALUE,
                             "%s: temperature_limit = %g can never be met: with temperature_hysteresis = %g, "
                             "the card would rest until %g °C",
                             settings_origin(settings, "temperature_limit", card), limit, hysteresis,
                             limit - hysteresis);
    }
    return true;
}

/* The cards that a value names. The caller frees them. */
static char **cards_named(const struct setting_value *value)
{
    if (is_rule(value, "use_gpus") && g_str_equal(value->text, "none"))
        return g_new0(char *, 1);
    return setting_split(is_rule(value, "use_gpus") ? value->text : (value->gpu ? value->gpu : ""));
}

static bool check_value(const struct settings *settings, const struct setting_value *value,
                        const GArray *cards, GError **error)
{
    g_auto(GStrv) named = cards_named(value);
    if (is_rule(value, "use_gpus") && *value->text && !*named && !g_str_equal(value->text, "none"))
        return error_set(error, ERROR_VALUE, "%s: use_gpus can never be met: it names no card",
                         value->origin);
    if (is_rule(value, "never_with") && lists(value->text, value->app ? value->app : value->project, NULL))
        return error_set(error, ERROR_VALUE, "%s: never_with names its own %s; use max_per_gpu = 1 for that",
                         value->origin, value->app ? "application" : "project");
    return check_least(settings, value, cards, error);
}

/* Every name of a card in the settings, up to one past the limit. The caller frees the array. */
static GPtrArray *all_cards_named(const struct settings *settings)
{
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    for (unsigned i = 0; settings && i < settings_values(settings)->len; i++) {
        g_auto(GStrv) named = cards_named(settings_values(settings)->pdata[i]);
        for (char **name = named; *name && names->len <= CARD_LIMIT; name++)
            if (!g_ptr_array_find_with_equal_func(names, *name, g_str_equal, NULL))
                g_ptr_array_add(names, g_strdup(*name));
    }
    return names;
}

/* Each claim is held against every other, on every card. */
static bool check_counts(const struct settings *settings, const GPtrArray *names, GError **error)
{
    const GPtrArray *values = settings_values(settings);
    for (unsigned i = 0, count = 0; i < values->len; i++) {
        const struct setting_value *value = values->pdata[i];
        if (is_rule(value, "min_per_gpu") && ++count > CLAIM_LIMIT)
            return error_set(error, ERROR_VALUE, "%s: more values of min_per_gpu than the limit of %d",
                             value->origin, CLAIM_LIMIT);
    }
    return names->len <= CARD_LIMIT ||
           error_set(error, ERROR_VALUE, "%s: more names of cards than the limit of %d",
                     settings_path(settings) ? settings_path(settings) : "set", CARD_LIMIT);
}

bool rules_check(const struct settings *settings, const GArray *cards, GError **error)
{
    g_autoptr(GPtrArray) names = all_cards_named(settings);
    if (!check_counts(settings, names, error))
        return false;
    g_autoptr(GArray) possible = g_array_new(FALSE, FALSE, sizeof(struct setting_scope));
    for (unsigned i = 0; i <= names->len; i++) {
        struct setting_scope card = {.gpu = i < names->len ? names->pdata[i] : NULL};
        g_array_append_val(possible, card);
    }
    const GPtrArray *values = settings_values(settings);
    for (unsigned i = 0; i < values->len; i++)
        if (!check_value(settings, values->pdata[i], cards->len ? cards : possible, error))
            return false;
    return check_cooling(settings, cards->len ? cards : possible, error);
}

static bool is_among(const char *name, const GArray *cards)
{
    for (unsigned i = 0; i < cards->len; i++) {
        const struct setting_scope *card = &g_array_index(cards, struct setting_scope, i);
        if (setting_names(name, card->gpu) || setting_names(name, card->gpu_pci))
            return true;
    }
    return false;
}

bool rules_check_cards(const struct settings *settings, const struct settings *before, const GArray *cards,
                       GError **error)
{
    g_autoptr(GPtrArray) familiar = all_cards_named(before);
    const GPtrArray *values = settings_values(settings);
    for (unsigned i = 0; i < values->len; i++) {
        const struct setting_value *value = values->pdata[i];
        g_auto(GStrv) named = cards_named(value);
        for (char **name = named; *name; name++)
            if (!is_among(*name, cards) &&
                !g_ptr_array_find_with_equal_func(familiar, *name, g_str_equal, NULL))
                return error_set(error, ERROR_VALUE,
                                 "%s: %s: no card has the id or PCI address '%s'; see 'pulsard devices'",
                                 value->origin, value->setting->name, *name);
    }
    return true;
}
