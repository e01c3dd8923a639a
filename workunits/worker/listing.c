/* pulsard-search --list-devices. This process loads no driver itself. */
#include <stdio.h>
#include <string.h>

#include "common/error.h"
#include "common/json_lines.h"
#include "common/log.h"
#include "workunits/engine/cards.h"
#include "workunits/engine/internal.h"
#include "workunits/engine/known_answer.h"
#include "workunits/engine/module.h"
#include "workunits/engine/probe.h"
#include "workunits/worker/modes.h"

/* A self-test may have to wait for the driver to compile every kernel. */
#define LIST_LIMIT_S 20
#define SELF_TEST_LIMIT_S 300

static bool ask_for_devices(const void *name, struct probe_answer *answer, GError **error)
{
    const struct backend *backend = module_load(name, error);
    g_autoptr(GArray) infos = backend ? backend->list(error) : NULL;
    if (!infos)
        return false;
    for (; answer->count < MIN(infos->len, PROBE_DEVICE_LIMIT); answer->count++)
        answer->devices[answer->count] = g_array_index(infos, struct device_info, answer->count);
    return true;
}

static GPtrArray *gather(const struct options *options, json_t *problems)
{
    struct probe *probes[MODULE_COUNT] = {0};
    for (unsigned i = 0; i < MODULE_COUNT; i++)
        if (!options->backend || strcmp(options->backend, module_names[i]) == 0)
            probes[i] = probe_start(ask_for_devices, module_names[i], LIST_LIMIT_S);

    GPtrArray *cards = cards_new();
    for (unsigned i = 0; i < MODULE_COUNT; i++) {
        if (!probes[i])
            continue;
        const struct probe_answer *answer = probe_wait(probes[i]);
        if (answer->failure[0])
            json_array_append_new(problems, json_pack("{ss so}", "backend", module_names[i], "reason",
                                                      json_lines_text(answer->failure)));
        else
            cards_add(cards, module_names[i], answer->devices, answer->count, options->min_cuda_capability);
        probe_free(probes[i]);
    }
    return cards;
}

struct trial {
    struct route *route;
    struct device_options options;
    struct probe *probe;
    bool passed;
};

static bool ask_for_self_test(const void *question, struct probe_answer *answer, GError **error)
{
    (void)answer;
    const struct trial *trial = question;
    const struct backend *backend = module_load(trial->route->backend, error);
    g_autoptr(GArray) infos = backend ? backend->list(error) : NULL;
    if (!infos)
        return false;
    struct engine *engine = engine_start(backend, &trial->route->info, trial->options, NULL, error);
    return engine && known_answer_check(engine, error);
}

/* Tests the present choice of every card that has not passed, all at once. Returns whether any failed. */
static bool self_test_round(const GPtrArray *cards, struct trial *trials, struct device_options options)
{
    for (unsigned i = 0; i < cards->len; i++) {
        trials[i].route = card_choice(cards->pdata[i]);
        trials[i].options = options;
        if (trials[i].route && !trials[i].passed)
            trials[i].probe = probe_start(ask_for_self_test, &trials[i], SELF_TEST_LIMIT_S);
    }
    bool any_failed = false;
    for (struct trial *trial = trials; trial != trials + cards->len; trial++) {
        if (!trial->probe)
            continue;
        const char *failure = probe_wait(trial->probe)->failure;
        g_strlcpy(trial->route->info.refusal, failure, sizeof trial->route->info.refusal);
        trial->passed = !failure[0];
        any_failed |= !trial->passed;
        g_clear_pointer(&trial->probe, probe_free);
    }
    return any_failed;
}

static json_t *route_to_json(const struct route *route)
{
    const struct device_info *info = &route->info;
    return json_pack("{ss so so sb sI sI so sI sb so}", "backend", route->backend, "platform",
                     json_lines_text(info->platform), "version", json_lines_text(info->version),
                     "double_precision", info->double_precision, "index", (json_int_t)info->index,
                     "index_in_platform", (json_int_t)info->index_in_platform, "driver",
                     json_lines_text(info->driver), "api_version", (json_int_t)info->api_version, "from_ptx",
                     info->from_ptx, "refusal", json_lines_text(info->refusal));
}

/* One entry for each back end: its first route that is not refused, or else its first. */
static json_t *routes_to_json(const struct card *card)
{
    json_t *list = json_array();
    const struct route *shown = NULL;
    for (unsigned i = 0; i < card->routes->len; i++) {
        const struct route *route = &g_array_index(card->routes, struct route, i);
        if (shown && strcmp(shown->backend, route->backend) == 0) {
            if (!shown->info.refusal[0] || route->info.refusal[0])
                continue;
            json_array_remove(list, json_array_size(list) - 1);
        }
        json_array_append_new(list, route_to_json(route));
        shown = route;
    }
    return list;
}

static json_t *card_to_json(const struct card *card)
{
    const struct device_info *info = &g_array_index(card->routes, struct route, 0).info;
    g_autofree char *capability =
        info->capability ? g_strdup_printf("%u.%u", info->capability / 10, info->capability % 10) : NULL;
    return json_pack("{so so so so so sb sI sI sI ss? so}", "id", json_lines_text(card->id), "name",
                     json_lines_text(info->name), "vendor", json_lines_text(info->vendor), "uuid",
                     json_lines_text(card->uuid), "pci", json_lines_text(card->pci), "is_cpu", card->is_cpu,
                     "memory_bytes", (json_int_t)MIN(info->memory_bytes, INT64_MAX), "units",
                     (json_int_t)info->units, "clock_mhz", (json_int_t)info->clock_mhz, "capability",
                     capability, "backends", routes_to_json(card));
}

int listing_main(const struct options *options)
{
    g_autofree char *cache_dir = options->self_test ? module_prepare_cache(options->cache_dir) : NULL;
    json_t *problems = json_array(), *devices = json_array();
    g_autoptr(GPtrArray) cards = gather(options, problems);
    if (options->self_test) {
        g_autofree struct trial *trials = g_new0(struct trial, cards->len + 1);
        struct device_options device_options = {
            .screen = options->screen, .library_fft = options->library_fft, .cache_dir = cache_dir};
        while (self_test_round(cards, trials, device_options))
            continue;
    }
    for (unsigned i = 0; i < cards->len; i++)
        json_array_append_new(devices, card_to_json(cards->pdata[i]));

    json_t *listing = json_pack("{so so}", "devices", devices, "problems", problems);
    bool written = json_dumpf(listing, stdout, JSON_INDENT(2)) == 0 && puts("") >= 0 && fflush(stdout) == 0;
    json_decref(listing);
    if (!written)
        log_error("cannot write the list of devices");
    return written ? 0 : ERROR_IO;
}
