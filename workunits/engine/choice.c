/* Chooses the device and back end of this process, and falls back. A back end is loaded only when those
 * before it have been refused, so the usual start costs one driver and one context. */
#include <jansson.h>
#include <string.h>

#include "common/error.h"
#include "common/log.h"
#include "workunits/engine/cards.h"
#include "workunits/engine/internal.h"
#include "workunits/engine/known_answer.h"
#include "workunits/engine/module.h"
#include "workunits/engine/restart.h"

struct choice {
    const struct options *options;
    struct restart restart;
    struct device_options device_options;
    struct trace *trace;
    bool touched_card; /* the last back end that was tried had the card */
};

static bool is_cpu_backend(const char *name)
{
    return strcmp(name, "cpu") == 0;
}

/* A card's id may be a UUID that only CUDA tells. Another process asks, since this one has its back end. */
static struct card *find_through_cuda(const GPtrArray *cards, const char *id)
{
    char *argv[] = {"/proc/self/exe", "--list-devices", "--backend", "cuda", NULL};
    g_autofree char *output = NULL;
    if (!g_spawn_sync(NULL, argv, NULL, G_SPAWN_STDERR_TO_DEV_NULL, NULL, NULL, &output, NULL, NULL, NULL))
        return NULL;
    json_t *listing = json_loads(output, 0, NULL), *device;
    struct card *card = NULL;
    size_t i;
    json_array_foreach(json_object_get(listing, "devices"), i, device)
    {
        const char *pci = json_string_value(json_object_get(device, "pci"));
        if (pci && g_strcmp0(json_string_value(json_object_get(device, "id")), id) == 0)
            card = cards_find(cards, pci);
    }
    json_decref(listing);
    return card;
}

static struct card *pick_named(const struct choice *choice, const char *backend, const GPtrArray *cards,
                               GError **error)
{
    const struct options *options = choice->options;
    if (choice->restart.card_found) { /* each API numbers the cards in its own way */
        error_set(error, ERROR_DEVICE, "it does not list that card");
        return NULL;
    }
    if (options->device_id) {
        struct card *card = cards_find(cards, options->device_id);
        if (!card && strcmp(backend, "opencl") == 0 && g_str_has_prefix(options->device_id, "GPU-"))
            card = find_through_cuda(cards, options->device_id);
        if (!card)
            error_set(error, ERROR_DEVICE, "it lists no device %s", options->device_id);
        return card;
    }
    if (options->vendor && strcmp(backend, "opencl") == 0) {
        struct card *card =
            cards_find_assigned(cards, options->vendor, options->opencl_index, options->device);
        if (!card)
            error_set(error, ERROR_USAGE, "it does not list the GPU that the client chose");
        return card;
    }
    unsigned count = cards->len;
    if (!options->backend && count > 0 && ((struct card *)cards->pdata[count - 1])->is_cpu)
        count--;
    if ((unsigned)options->device < count)
        return cards->pdata[options->device];
    error_set(error, ERROR_VALUE, "-D %d is not among the %u that it lists", options->device, count);
    return NULL;
}

static struct card *pick(const struct choice *choice, const char *backend, const GPtrArray *cards,
                         GError **error)
{
    const struct options *options = choice->options;
    struct card *card = cards_find(cards, choice->restart.uuid);
    card = card ? card : cards_find(cards, choice->restart.pci);
    if (card)
        return card;
    bool last_resort = is_cpu_backend(backend) && !options->backend;
    if (!last_resort && (options->device_id || options->device >= 0))
        return pick_named(choice, backend, cards, error);
    card = cards_best(cards);
    /* The cpu back end is faster than OpenCL on a processor, so that is only for those who ask. */
    if (!card && (options->backend || last_resort))
        card = cards_find(cards, "cpu");
    if (!card)
        error_set(error, ERROR_DEVICE, "it lists no GPU");
    return card;
}

static struct engine *try_route(const struct choice *choice, const struct backend *backend,
                                const struct device_info *info, GError **error)
{
    if (info->refusal[0]) {
        error_set(error, ERROR_DEVICE, "%s", info->refusal);
        return NULL;
    }
    struct engine *engine = engine_start(backend, info, choice->device_options, choice->trace, error);
    /* The answers are the cpu back end's own. */
    if (engine && !is_cpu_backend(backend->name) && !known_answer_check(engine, error))
        g_clear_pointer(&engine, engine_close);
    return engine;
}

/* Two OpenCL platforms may offer one card. The error is the first one's. */
static struct engine *try_card(const struct choice *choice, const struct backend *backend,
                               const struct card *card, GError **error)
{
    g_autoptr(GError) first = NULL;
    for (unsigned i = 0; i < card->routes->len; i++) {
        const struct route *route = &g_array_index(card->routes, struct route, i);
        struct engine *engine = try_route(choice, backend, &route->info, i == 0 ? &first : NULL);
        if (engine)
            return engine;
    }
    g_propagate_prefixed_error(error, g_steal_pointer(&first),
                               "%s: ", g_array_index(card->routes, struct route, 0).info.name);
    return NULL;
}

static struct engine *try_backend(struct choice *choice, const char *name, GError **error)
{
    choice->touched_card = false;
    const struct backend *backend = module_load(name, error);
    g_autoptr(GArray) infos = backend ? backend->list(error) : NULL;
    if (!infos)
        return NULL;
    g_autoptr(GPtrArray) cards = cards_new();
    cards_add(cards, backend->name, (struct device_info *)infos->data, infos->len,
              choice->options->min_cuda_capability);
    const struct card *card = pick(choice, name, cards, error);
    if (!card)
        return NULL;
    choice->touched_card = choice->restart.card_found = true;
    g_strlcpy(choice->restart.uuid, card->uuid, sizeof choice->restart.uuid);
    g_strlcpy(choice->restart.pci, card->pci, sizeof choice->restart.pci);
    return try_card(choice, backend, card, error);
}

static const char *destination(unsigned module)
{
    return is_cpu_backend(module_names[module]) ? "the processor" : module_title(module_names[module]);
}

static void restart_or_warn(const struct restart *restart, char *const *argv)
{
    g_autoptr(GError) error = NULL;
    restart_process(restart, argv, &error);
    log_warning("%s", error->message);
}

/* Falling back to the processor would be a poor answer to a mistyped card. */
static bool check_card_exists(const struct choice *choice, const char *reasons, GError **error)
{
    const struct options *options = choice->options;
    if (choice->restart.card_found || g_strcmp0(options->device_id, "cpu") == 0)
        return true;
    if (options->device_id)
        return error_set(error, ERROR_VALUE, "--device-id %s: there is no such GPU (%s)", options->device_id,
                         reasons);
    return options->device < 0 ||
           error_set(error, ERROR_USAGE, "-D %d: there is no such GPU (%s)", options->device, reasons);
}

static struct engine *try_in_order(struct choice *choice, char *const *argv, GError **error)
{
    g_autoptr(GString) reasons = g_string_new(NULL);
    bool wants_cpu = g_strcmp0(choice->options->device_id, "cpu") == 0;
    for (unsigned i = wants_cpu ? MODULE_COUNT - 1 : choice->restart.first_module; i < MODULE_COUNT; i++) {
        const char *name = module_names[i];
        if (is_cpu_backend(name) && !check_card_exists(choice, reasons->str, error))
            return NULL;
        g_autoptr(GError) refusal = NULL;
        struct engine *engine = try_backend(choice, name, &refusal);
        if (engine) {
            if (reasons->len > 0)
                log_info("falling back to %s (%s)", destination(i), reasons->str);
            return engine;
        }
        g_string_append_printf(reasons, "%s%s: %s", reasons->len ? "; " : "", module_title(name),
                               refusal->message);
        if (choice->touched_card && argv && i + 1 < MODULE_COUNT) {
            log_info("falling back to %s (%s)", destination(i + 1), reasons->str);
            choice->restart.first_module = i + 1;
            restart_or_warn(&choice->restart, argv);
        }
    }
    error_set(error, ERROR_DEVICE, "no back end is usable (%s)", reasons->str);
    return NULL;
}

static struct engine *try_named(struct choice *choice, GError **error)
{
    const struct options *options = choice->options;
    if (is_cpu_backend(options->backend) && options->device >= 0) {
        error_set(error, ERROR_USAGE, "-D chooses a GPU, and does not apply to --backend cpu");
        return NULL;
    }
    struct engine *engine = try_backend(choice, options->backend, error);
    if (!engine)
        g_prefix_error(error, "cannot use %s: ", module_title(options->backend));
    return engine;
}

struct engine *engine_open(const struct options *options, char *const *argv, GError **error)
{
    struct choice choice = {.options = options};
    if (options->trace) {
        choice.trace = trace_new(options->trace, error);
        if (!choice.trace)
            return NULL;
    }
    choice.restart = restart_receive();
    /* Interned, so that a back end may keep the pointer. */
    g_autofree char *cache_dir = module_prepare_cache(options->cache_dir);
    choice.device_options = (struct device_options){.screen = options->screen,
                                                    .library_fft = options->library_fft,
                                                    .cache_dir = g_intern_string(cache_dir)};

    struct engine *engine = options->backend ? try_named(&choice, error) : try_in_order(&choice, argv, error);
    if (!engine) {
        g_clear_pointer(&choice.trace, trace_free);
        g_clear_pointer(&choice.restart.carried, g_bytes_unref);
        return NULL;
    }
    engine->options = options;
    engine->argv = argv;
    if (options->turn_s > 0)
        engine->turn_s = options->turn_s;
    engine->carried = choice.restart.carried;
    if (choice.trace)
        engine_adopt_trace(engine, choice.trace);
    return engine;
}

void engine_fall_back(struct engine *engine, const GError *cause, GBytes *carry)
{
    enum error_kind kind = error_kind(cause);
    if ((kind != ERROR_DEVICE && kind != ERROR_UNSUPPORTED) || !engine->argv || engine->options->backend)
        return;
    struct restart restart = {.first_module = 1, .carried = carry};
    while (strcmp(module_names[restart.first_module - 1], engine->backend->name) != 0)
        restart.first_module++;
    if (restart.first_module == MODULE_COUNT)
        return;
    g_strlcpy(restart.uuid, engine->info.uuid, sizeof restart.uuid);
    g_strlcpy(restart.pci, engine->info.pci, sizeof restart.pci);
    log_info("falling back to %s (%s: %s: %s)", destination(restart.first_module),
             module_title(engine->backend->name), engine->info.name, cause->message);
    restart_or_warn(&restart, engine->argv);
}

GBytes *engine_carried(const struct engine *engine)
{
    return engine->carried;
}
