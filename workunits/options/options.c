#include "workunits/options/options.h"

#include "common/error.h"
#include "workunits/options/flags.h"

/* The options, and what flags set that is turned into them afterwards. */
struct parsed {
    struct options options;
    bool help, version, worker, list_devices;
    char *sync, *fft;
};

static bool take_capability(void *target, const char *value, GError **error)
{
    if (!g_regex_match_simple("^[0-9]{1,3}(\\.[0-9])?$", value, G_REGEX_DOLLAR_ENDONLY, 0))
        return error_set(error, ERROR_VALUE,
                         "--min-cuda-capability: \"%.40s\" is not a capability such as 7.5", value);
    ((struct parsed *)target)->options.min_cuda_capability =
        (uint32_t)(g_ascii_strtod(value, NULL) * 10 + 0.5);
    return true;
}

static bool take_kill_line(G_GNUC_UNUSED void *target, G_GNUC_UNUSED const char *value, GError **error)
{
    return error_set(error, ERROR_USAGE, "-K (--kill-line) is obsolete; use -W with a zap list");
}

#define OPTION(field) offsetof(struct parsed, options.field)
#define EXTRA(field) offsetof(struct parsed, field)

static const struct flag flags[] = {
    {'i', "input-file", "FILE", "series: .dat, .tim, .bin4 or .binary; may be repeated", FLAG_LIST,
     OPTION(inputs)},
    {'o', "output-file", "FILE", "result, one for each -i", FLAG_LIST, OPTION(outputs)},
    {'t', "template-bank-file", "FILE", "orbits; without one, .dat and .tim are taken as isolated", FLAG_TEXT,
     OPTION(bank)},
    {'l', "zaplist-file", "FILE", "bands to blank when whitening", FLAG_TEXT, OPTION(zap_list)},
    {0, "known", "FILE", "pulsars to zap: their .par files, one after the other", FLAG_TEXT, OPTION(known)},
    {'c', "checkpoint-file", "FILE", "save progress here, and resume from it", FLAG_TEXT, OPTION(checkpoint)},
    {'f', "f0", "HZ", "highest fundamental frequency (1000; Einstein@Home: 250)", FLAG_FLOAT, OPTION(f0), 0,
     16000, OPTIONS_GIVEN_F0},
    {'A', "false-alarm", "P", "chance that noise gives a candidate, per template (0.04)", FLAG_FLOAT,
     OPTION(false_alarm), 0, 1},
    {'P', "padding", "FACTOR", "padded length over length (near 3; Einstein@Home: 1)", FLAG_FLOAT,
     OPTION(padding), 1, 10, OPTIONS_GIVEN_PADDING},
    {'B', "box", "BINS", "window of the running median (3000; Einstein@Home: 1000)", FLAG_INT, OPTION(box), 0,
     250000, OPTIONS_GIVEN_BOX},
    {'W', "whitening", NULL, "whiten and zap (on; Einstein@Home: off)", FLAG_SWITCH, OPTION(whiten)},
    {0, "no-whitening", NULL, "only scale a .dat or .tim to unit noise", FLAG_SWITCH, OPTION(no_whitening)},
    {0, "fmin", "HZ", "lowest fundamental frequency (0.04; Einstein@Home: as -B leaves it)", FLAG_DOUBLE,
     OPTION(fmin), 0, 16000, OPTIONS_GIVEN_FMIN},
    {0, "bank-kind", OPTIONS_BANK_KINDS, "what the bank's columns mean", FLAG_TEXT, OPTION(bank_kind)},
    {0, "zap-kind", OPTIONS_ZAP_KINDS, "what the zap list's columns mean", FLAG_TEXT, OPTION(zap_kind)},
    {0, "velocity", "V/C", "toward the source, for PRESTO's lists on barycentred data (0)", FLAG_DOUBLE,
     OPTION(velocity), -0.01, 0.01},
    {0, "signed", "yes|no", "whether an 8-bit .tim has signed samples", FLAG_TEXT, OPTION(signedness)},
    {'D', "device", "NUMBER", "which GPU, from 0", FLAG_INT, OPTION(device), 0, 1023},
    {0, "device-id", "ID", "which GPU, by its id from `pulsard devices`", FLAG_TEXT, OPTION(device_id)},
    {0, "backend", "auto|cuda|opencl|cpu", "a named one never falls back (auto)", FLAG_TEXT, OPTION(backend)},
    {0, "sync", "block|spin", "sleep or poll while the GPU works (block)", FLAG_TEXT, EXTRA(sync)},
    {0, "fft", "auto|screened|fused|library",
     "our transform with or without its screen, or the library's (auto)", FLAG_TEXT, EXTRA(fft)},
    {0, "turn-seconds", "S", "GPU time between two waits (0.02)", FLAG_DOUBLE, OPTION(turn_s), 1e-5, 1},
    {0, "min-cuda-capability", "X.Y", "use OpenCL on older cards", FLAG_CUSTOM, .take = take_capability},
    {0, "checkpoint-seconds", "S", "time between checkpoints (60)", FLAG_DOUBLE, OPTION(checkpoint_s), 0, 1e6,
     OPTIONS_GIVEN_CHECKPOINT_S},
    {0, "stall-seconds", "S", "time without progress after which the device has failed (600)", FLAG_DOUBLE,
     OPTION(stall_s), 0.1, 1e6},
    {0, "startup-seconds", "S", "the longest time to open the device, to plan or to recheck (600)",
     FLAG_DOUBLE, OPTION(startup_s), 0.1, 1e6},
    {0, "times", "FILE", "write GPU time and elapsed time as JSON", FLAG_TEXT, OPTION(times)},
    {0, "trace", "FILE", "write a timeline of kernels and waits", FLAG_TEXT, OPTION(trace)},
    {0, "cache-dir", "DIR", "where compiled kernels are kept", FLAG_TEXT, OPTION(cache_dir)},
    {'z', "debug", NULL, "log the header, sizes and thresholds", FLAG_SWITCH, OPTION(debug)},
    {'h', "help", NULL, "show this", FLAG_SWITCH, EXTRA(help)},
    {'v', "version", NULL, "show the version", FLAG_SWITCH, EXTRA(version)},
    {'K', "kill-line", NULL, NULL, FLAG_CUSTOM, .take = take_kill_line},
    {0, "worker", NULL, NULL, FLAG_SWITCH, EXTRA(worker)},
    {0, "list-devices", NULL, NULL, FLAG_SWITCH, EXTRA(list_devices)},
    {0, "self-test", NULL, NULL, FLAG_SWITCH, OPTION(self_test)},
    {0},
};

struct options options_for_format(const struct options *options, enum format format)
{
    struct options own = *options;
    if (formats_is_einstein(format))
        return own;
    own.whiten = !options->no_whitening;
    if (!(own.given & OPTIONS_GIVEN_F0))
        own.f0 = 1000;
    if (!(own.given & OPTIONS_GIVEN_FMIN))
        own.fmin = 0.04;
    if (!(own.given & OPTIONS_GIVEN_PADDING))
        own.padding = 3;
    if (!(own.given & OPTIONS_GIVEN_BOX))
        own.box = 3000;
    return own;
}

bool options_suit_format(const struct options *options, enum format format, GError **error)
{
    struct options own = options_for_format(options, format);
    bool einstein = formats_is_einstein(format);
    if (einstein && !own.bank)
        return error_set(error, ERROR_IO, "-t: no template bank is named");
    if (einstein && own.whiten && !own.zap_list)
        return error_set(error, ERROR_FORMAT, "-l: -W needs a zap list, which may be empty");
    if (own.known && (einstein || !own.whiten))
        return error_set(error, ERROR_USAGE, "--known is only for a .dat or .tim that is whitened");
    if (own.whiten && own.box < 2)
        return error_set(error, ERROR_VALUE, "-B: whitening needs a window of at least 2 bins");
    if (own.fmin > 0 && own.fmin >= own.f0)
        return error_set(error, ERROR_VALUE, "--fmin: %g Hz is not under the %g Hz of -f", own.fmin, own.f0);
    return true;
}

static bool check_search(const struct options *options, GError **error)
{
    if (options->inputs->len != options->outputs->len)
        return error_set(error, ERROR_MISMATCH, "each -i needs one -o, but there are %u of -i and %u of -o",
                         options->inputs->len, options->outputs->len);
    if (options->inputs->len == 0)
        return error_set(error, ERROR_VALUE, "-i: no time series is named; see --help");
    if (options->no_whitening && (options->whiten || options->zap_list))
        return error_set(error, ERROR_USAGE, "--no-whitening goes with neither -W nor -l");
    /* A logical name tells no format, so loading checks again. */
    for (unsigned i = 0; i < options->inputs->len; i++) {
        enum format format = formats_of(options->inputs->pdata[i]);
        if (format != FORMAT_UNKNOWN && !options_suit_format(options, format, error))
            return false;
    }
    if (options->device >= 0 && g_strcmp0(options->backend, "cpu") == 0)
        return error_set(error, ERROR_USAGE, "-D chooses a GPU, and does not go with --backend cpu");

    g_autoptr(GHashTable) outputs = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; i < options->outputs->len; i++)
        if (!g_hash_table_add(outputs, options->outputs->pdata[i]))
            return error_set(error, ERROR_MISMATCH, "-o: %s is named for two inputs",
                             (char *)options->outputs->pdata[i]);
    return true;
}

static struct options *settle(struct parsed *parsed, unsigned given)
{
    struct options *options = g_memdup2(&parsed->options, sizeof *options);
    options->given = given;
    options->mode = parsed->help           ? OPTIONS_HELP
                    : parsed->version      ? OPTIONS_VERSION
                    : parsed->worker       ? OPTIONS_WORKER
                    : parsed->list_devices ? OPTIONS_LIST_DEVICES
                                           : OPTIONS_SEARCH;
    options->spin = g_strcmp0(parsed->sync, "spin") == 0;
    options->screen = g_strcmp0(parsed->fft, "screened") == 0 ? SCREEN_ON
                      : g_strcmp0(parsed->fft, "fused") == 0  ? SCREEN_OFF
                                                              : SCREEN_AUTO;
    options->library_fft = g_strcmp0(parsed->fft, "library") == 0;
    if (g_strcmp0(options->backend, "auto") == 0)
        g_clear_pointer(&options->backend, g_free);
    g_free(parsed->sync);
    g_free(parsed->fft);
    return options;
}

struct options *options_parse(const char *const *args, bool *unknown, GError **error)
{
    struct parsed parsed = {.options = {.inputs = g_ptr_array_new_with_free_func(g_free),
                                        .outputs = g_ptr_array_new_with_free_func(g_free),
                                        .f0 = 250,
                                        .false_alarm = 0.04f,
                                        .padding = 1,
                                        .box = 1000,
                                        .device = -1,
                                        .checkpoint_s = 60,
                                        .stall_s = 600,
                                        .startup_s = 600}};
    struct flags_report report = {0};
    bool good =
        g_strv_length((char **)args) <= OPTIONS_ARGUMENT_LIMIT
            ? flags_parse(flags, args, &parsed, &report, error)
            : error_set(error, ERROR_VALUE, "more arguments than the limit of %d", OPTIONS_ARGUMENT_LIMIT);
    if (unknown)
        *unknown = report.unknown;
    g_autoptr(Options) options = settle(&parsed, report.given);
    if (!good || (options->mode == OPTIONS_SEARCH && !check_search(options, error)))
        return NULL;
    return g_steal_pointer(&options);
}

void options_free(struct options *options)
{
    if (!options)
        return;
    g_ptr_array_unref(options->inputs);
    g_ptr_array_unref(options->outputs);
    char *strings[] = {options->bank_kind, options->zap_kind,   options->signedness, options->bank,
                       options->zap_list,  options->checkpoint, options->device_id,  options->backend,
                       options->cache_dir, options->times,      options->trace,      options->known};
    for (size_t i = 0; i < G_N_ELEMENTS(strings); i++)
        g_free(strings[i]);
    g_free(options);
}

char *options_help(void)
{
    return flags_help(flags);
}
