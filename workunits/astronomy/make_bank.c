/* `bank`: makes a template bank, or tells what one would cost. */
#include <stdio.h>

#include "common/file.h"
#include "common/log.h"
#include "workunits/astronomy/command.h"
#include "workunits/astronomy/metric.h"
#include "workunits/astronomy/pace.h"
#include "workunits/astronomy/placement.h"
#include "workunits/input/bank.h"
#include "workunits/program/commands.h"

#define ACCELERATION_LIMIT 1e6
#define SAMPLE_TEMPLATES 64

enum { GIVEN_ORBITS = 1, GIVEN_ACCELERATION = 2, GIVEN_SAMPLING = 4, GIVEN_OTHER = 8 };

struct settings {
    char *output, *input, *from, *kind, *backend;
    struct region region;
    double interval_us, least_acceleration, most_acceleration;
    bool estimate;
};

static bool take_acceleration(void *data, const char *value, GError **error)
{
    struct settings *settings = data;
    char *end;
    double most = g_ascii_strtod(value, &end), least = -most;
    if (end > value && *end == ':' && end[1]) {
        least = most;
        most = g_ascii_strtod(end + 1, &end);
    }
    settings->least_acceleration = least;
    settings->most_acceleration = most;
    return (!*end && least >= -ACCELERATION_LIMIT && least < most && most <= ACCELERATION_LIMIT) ||
           error_set(error, ERROR_VALUE,
                     "--accel: \"%.40s\" is neither a size such as 50 nor a range such as -20:50", value);
}

#define FIELD(name) offsetof(struct settings, name)

static const struct flag flags[] = {
    {'o', "output-file", "FILE", "the bank", FLAG_TEXT, FIELD(output)},
    {'i', "input-file", "FILE", "a series, for its length and sampling", FLAG_TEXT, FIELD(input),
     .given = GIVEN_OTHER},
    {0, "duration", "S", "the observation's length, without -i", FLAG_DOUBLE, FIELD(region.duration), 1e-3,
     1e7, GIVEN_SAMPLING},
    {0, "interval", "MICROSECONDS", "its sampling, for --estimate without -i (64)", FLAG_DOUBLE,
     FIELD(interval_us), 1e-3, 1e9, GIVEN_SAMPLING},
    {'f', "f0", "HZ", "highest frequency, harmonics included, that keeps the mismatch (1000)", FLAG_DOUBLE,
     FIELD(region.frequency), 1e-3, 16000, GIVEN_OTHER},
    {0, "period-min", "S", "shortest orbit", FLAG_DOUBLE, FIELD(region.least_period), 1, 1e9, GIVEN_ORBITS},
    {0, "period-max", "S", "longest orbit (ten times the shortest)", FLAG_DOUBLE, FIELD(region.most_period),
     1, 1e10, GIVEN_ORBITS},
    {0, "pulsar-mass", "SUNS", "of the lightest pulsar (1.2)", FLAG_DOUBLE, FIELD(region.pulsar_mass), 0.1,
     10, GIVEN_ORBITS},
    {0, "companion-mass", "SUNS", "of the heaviest companion (1.6)", FLAG_DOUBLE,
     FIELD(region.companion_mass), 1e-6, 1e3, GIVEN_ORBITS},
    {0, "inclination", "SINE", "the greatest, for that pair (1)", FLAG_DOUBLE, FIELD(region.inclination),
     1e-3, 1, GIVEN_ORBITS},
    {0, "mismatch", "FRACTION", "of its power that a covered signal may lose (0.2)", FLAG_DOUBLE,
     FIELD(region.mismatch), 1e-3, 0.9, GIVEN_OTHER},
    {0, "coverage", "FRACTION", "of the orbits that are covered (0.9)", FLAG_DOUBLE, FIELD(region.coverage),
     0.1, 0.999, GIVEN_ORBITS},
    {0, "seed", "N", "for the draws (1)", FLAG_INT, FIELD(region.seed), 1, G_MAXINT32, GIVEN_OTHER},
    {0, "accel", "[MIN:]MAX", "constant accelerations in m/s^2, instead of orbits", FLAG_CUSTOM,
     .given = GIVEN_ACCELERATION, .take = take_acceleration},
    {0, "estimate", NULL, "only tell its size, and the run time here", FLAG_SWITCH, FIELD(estimate),
     .given = GIVEN_OTHER},
    {0, "backend", "auto|cuda|opencl|cpu", "for --estimate (auto)", FLAG_TEXT, FIELD(backend)},
    {0, "from", "BANK", "only rewrite this bank, as Einstein@Home's kind", FLAG_TEXT, FIELD(from)},
    {0, "bank-kind", OPTIONS_BANK_KINDS, "what the columns of --from mean", FLAG_TEXT, FIELD(kind)},
    COMMAND_HELP_FLAG,
    {0},
};

static bool write_bank(const char *path, const char *comment, const struct orbit_elements *orbits,
                       uint32_t count, int digits, GError **error)
{
    g_autoptr(GString) text = g_string_new(comment);
    for (const struct orbit_elements *orbit = orbits; orbit < orbits + count; orbit++)
        g_string_append_printf(text, "%.*g %.*g %.*g\n", digits, orbit->period, digits, orbit->radius, digits,
                               orbit->phase);
    if (!file_create(path, text->str, text->len, 0666, error))
        return false;
    g_autofree char *shown = log_printable(path);
    printf("%s: %u template%s\n", shown, count, count == 1 ? "" : "s");
    return true;
}

static bool rewrite(const struct settings *settings, unsigned given, GError **error)
{
    if (given)
        return error_set(error, ERROR_USAGE, "--from goes only with -o and --bank-kind");
    /* A long series, so that only orbits that none could take are refused. */
    struct orbit_sampling sampling;
    orbit_sampling_init(&sampling, RESAMPLER_EXACT, SERIES_SAMPLE_LIMIT, settings->interval_us * 1e-6);
    struct bank bank;
    if (!command_check_output(settings->output, error) ||
        !bank_read(&bank, settings->from, settings->kind, &sampling, error))
        return false;
    bool written = write_bank(settings->output, "", bank.elements, bank.count, DBL_DECIMAL_DIG, error);
    bank_clear(&bank);
    return written;
}

static bool find_sampling(struct settings *settings, unsigned given, struct series *series, GError **error)
{
    if (settings->input && given & GIVEN_SAMPLING)
        return error_set(error, ERROR_USAGE, "-i goes with neither --duration nor --interval");
    if (settings->input) {
        if (!series_read(series, NULL, settings->input, "no", error))
            return false;
        series_clear(series);
        settings->region.duration = series->count * series->interval_us * 1e-6;
        return true;
    }
    if (settings->region.duration == 0)
        return error_set(error, ERROR_VALUE, "bank needs -i SERIES or --duration S; see --help");
    double count = round(settings->region.duration * 1e6 / settings->interval_us);
    if (settings->estimate && (count < SERIES_LEAST_SAMPLES || count > SERIES_SAMPLE_LIMIT))
        return error_set(error, ERROR_VALUE,
                         "--interval: that makes %.0f samples, but the limits are %u and %u", count,
                         SERIES_LEAST_SAMPLES, SERIES_SAMPLE_LIMIT);
    *series = (struct series){.format = FORMAT_PRESTO,
                              .count = (uint32_t)fmin(count, SERIES_SAMPLE_LIMIT),
                              .interval_us = settings->interval_us};
    return true;
}

static bool check_orbits(struct region *region, GError **error)
{
    if (region->least_period == 0)
        return error_set(error, ERROR_VALUE, "bank needs --period-min S or --accel MAX; see --help");
    if (region->most_period == 0)
        region->most_period = 10 * region->least_period;
    if (region->most_period < region->least_period)
        return error_set(error, ERROR_VALUE, "--period-max is under --period-min");
    if (region->least_period * METRIC_TURN_LIMIT < region->duration)
        return error_set(error, ERROR_VALUE,
                         "--period-min is in seconds, and must be at least %g for this length",
                         region->duration / METRIC_TURN_LIMIT);
    double speed = placement_radius_limit(region, region->least_period) * 2 * G_PI / region->least_period;
    return speed <= 0.999 * ORBIT_SPEED_LIMIT || error_set(error, ERROR_VALUE,
                                                           "the fastest orbit moves at %.3g of the speed of "
                                                           "light, and the limit is %g; raise --period-min, "
                                                           "which is in seconds, or lower --companion-mass",
                                                           speed, ORBIT_SPEED_LIMIT);
}

static char *format_span(double seconds)
{
    static const struct {
        double size;
        const char *name;
    } units[] = {
        {365.25 * 86400, "years"}, {86400, "days"}, {3600, "hours"}, {60, "minutes"}, {1, "seconds"}};
    size_t i = 0;
    while (i + 1 < G_N_ELEMENTS(units) && seconds < 2 * units[i].size)
        i++;
    return g_strdup_printf("%.3g %s", seconds / units[i].size, units[i].name);
}

/* `samples` are orbits like the bank's. */
static bool report_cost(const struct settings *settings, const struct series *series, double count,
                        bool exact, const GArray *samples, GError **error)
{
    double grain = exact ? 1 : pow(10, floor(log10(count)) - 1);
    printf("templates: %s%.0f%s\n", exact ? "" : "about ", round(count / grain) * grain,
           count > BANK_TEMPLATE_LIMIT ? ", which is more than a bank may hold" : "");
    fflush(stdout);
    const char *args[] = {
        "-i", "series", "-o", "result", "--backend", settings->backend ? settings->backend : "auto", NULL};
    g_autoptr(Options) typed = options_parse(args, NULL, error);
    if (!typed)
        return false;
    struct options options = options_for_format(typed, FORMAT_PRESTO);
    options.f0 = (float)settings->region.frequency;
    struct pace pace;
    if (!pace_measure(&pace, series, &options, samples, error))
        return false;
    g_autofree char *span = format_span(pace.setup_s + count * pace.template_s);
    printf("run time: about %s for each series of %u samples, at %.3g ms a template on %s\n", span,
           series->count, 1e3 * pace.template_s, pace.device);
    return true;
}

static bool make_accelerations(const struct settings *settings, const struct series *series, GError **error)
{
    const struct region *region = &settings->region;
    g_autoptr(GArray) bank =
        placement_accelerations(region, settings->least_acceleration, settings->most_acceleration, error);
    if (!bank)
        return false;
    if (settings->estimate)
        return report_cost(settings, series, bank->len, true, bank, error);
    g_autofree char *comment =
        g_strdup_printf("# pulsard bank --duration %.10g -f %.10g --accel %.10g:%.10g --mismatch %g\n# "
                        "period (s), radius (light-seconds), phase (rad)\n",
                        region->duration, region->frequency, settings->least_acceleration,
                        settings->most_acceleration, region->mismatch);
    return write_bank(settings->output, comment, (const void *)bank->data, bank->len, 14, error);
}

static bool make_orbits(const struct settings *settings, const struct series *series, GError **error)
{
    const struct region *region = &settings->region;
    bool exact;
    double count = placement_estimate(region, &exact);
    if (settings->estimate) {
        g_autoptr(GArray) samples = g_array_new(FALSE, FALSE, sizeof(struct orbit_elements));
        double radius = placement_radius_limit(region, region->least_period) / 2;
        for (int i = 0; i < SAMPLE_TEMPLATES; i++)
            g_array_append_vals(
                samples,
                &(struct orbit_elements){region->least_period, radius, 2 * G_PI * i / SAMPLE_TEMPLATES}, 1);
        return report_cost(settings, series, count, exact, samples, error);
    }
    g_autoptr(GArray) bank =
        count < 1.5 * BANK_TEMPLATE_LIMIT ? placement_stochastic(region, BANK_TEMPLATE_LIMIT) : NULL;
    if (!bank)
        return error_set(
            error, ERROR_VALUE,
            "this needs about %.2g templates, and the limit is %u; raise --period-min or --mismatch, lower "
            "-f or --companion-mass, or use --accel",
            fmax(count, BANK_TEMPLATE_LIMIT), BANK_TEMPLATE_LIMIT);
    g_autofree char *comment = g_strdup_printf(
        "# pulsard bank --duration %.10g -f %.10g --period-min %.10g --period-max %.10g --pulsar-mass %g "
        "--companion-mass %g "
        "--inclination %g --mismatch %g --coverage %g --seed %u\n# period (s), radius (light-seconds), phase "
        "(rad)\n",
        region->duration, region->frequency, region->least_period, region->most_period, region->pulsar_mass,
        region->companion_mass, region->inclination, region->mismatch, region->coverage, region->seed);
    return write_bank(settings->output, comment, (const void *)bank->data, bank->len, 12, error);
}

static bool make_bank(void *data, unsigned given, GError **error)
{
    struct settings *settings = data;
    if (settings->from)
        return rewrite(settings, given, error);
    if (given & GIVEN_ACCELERATION && given & GIVEN_ORBITS)
        return error_set(error, ERROR_USAGE, "--accel goes with no flag for periods, masses or coverage");
    struct series series = {0};
    if ((!settings->estimate && !command_check_output(settings->output, error)) ||
        !find_sampling(settings, given, &series, error))
        return false;
    if (given & GIVEN_ACCELERATION)
        return make_accelerations(settings, &series, error);
    return check_orbits(&settings->region, error) && make_orbits(settings, &series, error);
}

int bank_main(const char *const *args)
{
    static const struct command command = {
        "bank (-o FILE | --estimate) (-i SERIES | --duration S) (--period-min S | --accel MAX) [FLAGS]",
        "Makes a bank of circular orbits, or of accelerations.", flags, make_bank};
    struct settings settings = {.region = {.frequency = 1000,
                                           .pulsar_mass = 1.2,
                                           .companion_mass = 1.6,
                                           .inclination = 1,
                                           .mismatch = 0.2,
                                           .coverage = 0.9,
                                           .seed = 1},
                                .interval_us = 64};
    return command_run(&command, args, &settings);
}
