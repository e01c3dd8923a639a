/* pulsard-search bench: how fast each device searches with each back end. A process keeps one back end for
 * life, so each is measured in a child. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/error.h"
#include "common/log.h"
#include "workunits/bench/measure.h"
#include "workunits/engine/module.h"
#include "workunits/engine/probe.h"
#include "workunits/options/flags.h"
#include "workunits/program/commands.h"

#define SHORTEST (1U << 20)
#define LONGEST (1U << 25)
#define ON_A_CARD (3U << 22) /* an Arecibo work unit's */
#define LISTING_LIMIT_S 60
#define MEASURING_LIMIT_S 7200

struct request {
    char *backend, *cache_dir;
    int32_t device, padded;
    double padding, seconds;
    bool lengths, json, help;
};

#define FIELD(name) offsetof(struct request, name)
static const struct flag flags[] = {
    {0, "backend", "cuda|opencl|cpu", "only this back end", FLAG_TEXT, FIELD(backend)},
    {'D', "device", "N", "only this device, as each back end counts", FLAG_INT, FIELD(device), 0,
     PROBE_DEVICE_LIMIT},
    {0, "padded", "M", "padded length (12582912; on a processor 1048576)", FLAG_INT, FIELD(padded), 1 << 16,
     LONGEST},
    {0, "padding", "P", "padded length over the series' own (3)", FLAG_DOUBLE, FIELD(padding), 1, 10},
    {0, "lengths", NULL, "every length of the fused transform, in brief", FLAG_SWITCH, FIELD(lengths)},
    {0, "seconds", "S", "time for each figure (1)", FLAG_DOUBLE, FIELD(seconds), 0.01, 60},
    {0, "cache-dir", "DIR", "where compiled kernels are kept", FLAG_TEXT, FIELD(cache_dir)},
    {0, "json", NULL, "print JSON", FLAG_SWITCH, FIELD(json)},
    {'h', "help", NULL, "show this", FLAG_SWITCH, FIELD(help)},
    {0},
};

struct question {
    const struct request *request;
    const char *backend, *cache_dir;
    struct device_info info;
    int answer; /* a file for the figures */
};

static bool list_devices(const void *asked, struct probe_answer *answer, GError **error)
{
    const struct backend *backend = module_load(((const struct question *)asked)->backend, error);
    g_autoptr(GArray) infos = backend ? backend->list(error) : NULL;
    for (; infos && answer->count < MIN(infos->len, PROBE_DEVICE_LIMIT); answer->count++)
        answer->devices[answer->count] = g_array_index(infos, struct device_info, answer->count);
    return infos != NULL;
}

static bool measure_device(const void *asked, struct probe_answer *answer G_GNUC_UNUSED, GError **error)
{
    const struct question *question = asked;
    const struct request *request = question->request;
    struct measurement measurement = {module_load(question->backend, error),
                                      &question->info,
                                      question->cache_dir,
                                      request->padding,
                                      request->seconds,
                                      request->lengths};
    if (!measurement.backend)
        return false;
    uint32_t only = request->padded         ? (uint32_t)request->padded / 2 * 2
                    : question->info.is_cpu ? SHORTEST
                                            : ON_A_CARD;
    /* While one device is open, the driver keeps its context for those that come and go. */
    if (!measurement.backend->open(question->info.index, &(struct device_options){0}, error))
        return false;
    json_auto_t *lengths = json_array();
    for (uint32_t padded = request->lengths ? SHORTEST : only; padded <= (request->lengths ? LONGEST : only);
         padded = padded % 3 ? padded / 2 * 3 : padded / 3 * 4) {
        if (json_array_append_new(lengths, measure_length(&measurement, padded, error)) != 0)
            return false;
    }
    return json_dumpfd(lengths, question->answer, 0) == 0 ||
           error_system(error, "cannot pass the figures on");
}

static double number(const json_t *object, const char *key, const char *inner)
{
    const json_t *value = json_object_get(object, key);
    return json_number_value(inner ? json_object_get(value, inner) : value);
}

static void print_stages(const char *title, json_t *stages)
{
    const char *name;
    json_t *microseconds;
    printf("%23s", title);
    json_object_foreach(stages, name, microseconds) printf(" %s %.1f", name, json_real_value(microseconds));
    putchar('\n');
}

static void print_path(const json_t *length, const json_t *path)
{
    printf("%10.0f  %-9s %11.1f %9.2f %5.0f%%", number(length, "padded", NULL),
           json_string_value(json_object_get(path, "fft")), number(path, "block", "template_us"),
           number(path, "block", "setup_ms"), 100 * number(path, "block", "cpu_share"));
    if (json_is_integer(json_object_get(path, "agreeing_of_100")))
        printf("  %.0f of 100", number(path, "agreeing_of_100", NULL));
    putchar('\n');
    if (!json_object_get(path, "spin"))
        return;
    printf("%23s %.1f µs a template, %.0f%% of a core\n", "with spin:", number(path, "spin", "template_us"),
           100 * number(path, "spin", "cpu_share"));
    print_stages("stages, µs:", json_object_get(path, "stages_us"));
    print_stages("set-up, µs:", json_object_get(path, "setup_stages_us"));
    if (json_is_real(json_object_get(path, "gb_per_s")))
        printf("%23s %.0f GB/s; a plain copy reaches %.0f\n", "bandwidth:", number(path, "gb_per_s", NULL),
               number(path, "copy_gb_per_s", NULL));
}

static void print_lengths(const json_t *lengths)
{
    printf("    length  FFT       µs/template set-up ms    CPU  candidates as the library's\n");
    size_t i, j;
    const json_t *length, *item;
    json_array_foreach(lengths, i, length)
    {
        json_array_foreach(json_object_get(length, "paths"), j, item) print_path(length, item);
        json_array_foreach(json_object_get(length, "problems"), j, item)
            log_warning("%s", json_string_value(item));
    }
}

static void bench_device(struct question *question, json_t *results)
{
    g_autofree char *name = log_printable(question->info.name);
    if (question->info.refusal[0]) {
        log_info("%s cannot use %s: %s", name, module_title(question->backend), question->info.refusal);
        return;
    }
    if (!question->request->json)
        printf("%s%s, %s\n", json_array_size(results) ? "\n" : "", name, module_title(question->backend));
    fflush(stdout);
    question->answer = memfd_create("figures", MFD_CLOEXEC);
    struct probe *probe = probe_start(measure_device, question, MEASURING_LIMIT_S);
    const char *failure = probe_wait(probe)->failure;
    lseek(question->answer, 0, SEEK_SET);
    json_t *lengths = json_loadfd(question->answer, 0, NULL);
    if (!lengths)
        log_warning("%s, %s: %s", name, module_title(question->backend), failure);
    else if (!question->request->json)
        print_lengths(lengths);
    if (lengths)
        json_array_append_new(results,
                              json_pack("{ss ss ss? so}", "device", name, "backend", question->backend,
                                        "driver", question->info.driver, "lengths", lengths));
    probe_free(probe);
    close(question->answer);
}

static void bench_backend(struct question *question, json_t *results)
{
    struct probe *probe = probe_start(list_devices, question, LISTING_LIMIT_S);
    const struct probe_answer *answer = probe_wait(probe);
    if (answer->failure[0])
        log_info("%s: %s", module_title(question->backend), answer->failure);
    for (uint32_t i = 0; i < answer->count; i++) {
        question->info = answer->devices[i];
        if (question->request->device < 0 || (uint32_t)question->request->device == i)
            bench_device(question, results);
    }
    probe_free(probe);
}

int bench_main(const char *const *args)
{
    struct request request = {.device = -1, .padding = 3, .seconds = 1};
    error_exit_without_memory();
    g_autoptr(GError) error = NULL;
    bool parsed = flags_parse(flags, args, &request, &(struct flags_report){0}, &error);
    g_autofree char *backend = request.backend, *given_cache = request.cache_dir;
    if (!parsed) {
        log_error("%s", error->message);
        return (int)error_kind(error);
    }
    if (request.help) {
        g_autofree char *help = flags_help(flags);
        printf("usage: pulsard-search bench [FLAGS]\n\nTimes the search on each device and back end; it "
               "needs no data.\n\n%s",
               help);
        return 0;
    }
    g_autofree char *cache_dir = module_prepare_cache(given_cache);
    json_auto_t *results = json_array();
    for (size_t i = 0; i < MODULE_COUNT; i++) {
        if (!backend || strcmp(backend, module_names[i]) == 0)
            bench_backend(&(struct question){&request, module_names[i], cache_dir}, results);
    }
    if (request.json && json_dumpf(results, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(5)) == 0)
        putchar('\n');
    if (json_array_size(results) == 0)
        log_error("bench: there is no such device to measure");
    return json_array_size(results) == 0;
}
