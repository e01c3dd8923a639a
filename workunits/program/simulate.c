/* `pulsard-search simulate`: white noise, with a pulsar in a circular orbit. */
#include <stdio.h>

#include "backends/orbit_prepare.h"
#include "common/error.h"
#include "common/log.h"
#include "workunits/flags.h"
#include "workunits/noise.h"
#include "workunits/program/commands.h"
#include "workunits/series.h"

struct simulation {
    char *output;
    uint32_t samples, seed;
    double interval_us, frequency, width, strength;
    struct orbit_elements orbit;
    bool help;
};

#define FIELD(name) offsetof(struct simulation, name)

static const struct flag flags[] = {
    {'o', "output-file", "FILE", "NAME.bin4 for 4-bit samples, NAME.binary for 8-bit", FLAG_TEXT,
     FIELD(output)},
    {0, "samples", "N", "length (262144)", FLAG_INT, FIELD(samples), SERIES_LEAST_SAMPLES,
     SERIES_SAMPLE_LIMIT},
    {0, "interval", "MICROSECONDS", "between samples (250)", FLAG_DOUBLE, FIELD(interval_us), 1e-3, 1e9},
    {0, "frequency", "HZ", "the pulsar's spin (100)", FLAG_DOUBLE, FIELD(frequency), 1e-6, 1e6},
    {0, "width", "FRACTION", "of a turn, at half the pulse's height (0.1)", FLAG_DOUBLE, FIELD(width), 1e-3,
     1},
    {0, "strength", "SNR", "of the ideally folded pulse; 0 for noise (20)", FLAG_DOUBLE, FIELD(strength), 0,
     1e9},
    {0, "period", "S", "of the orbit (1000)", FLAG_DOUBLE, FIELD(orbit.period), 1e-3, 1e12},
    {0, "radius", "LIGHT-SECONDS", "of the orbit, projected (0: isolated)", FLAG_DOUBLE, FIELD(orbit.radius),
     0, 1e6},
    {0, "phase", "RADIANS", "of the orbit at the first sample (0)", FLAG_DOUBLE, FIELD(orbit.phase), -100,
     100},
    {0, "seed", "N", "for the noise (1)", FLAG_INT, FIELD(seed), 1, G_MAXINT32},
    {'h', "help", NULL, "show this", FLAG_SWITCH, FIELD(help)},
    {0},
};

/* The pulsar's own time for what arrives at `arrival`: the inverse of the search's resampling. */
static double emission_time(const struct orbit_elements *orbit, double arrival)
{
    double omega = 2 * G_PI / orbit->period, time = arrival;
    for (int i = 0; i < 4 && orbit->radius > 0; i++) {
        double angle = omega * time + orbit->phase;
        double miss = time - orbit->radius * (sin(angle) - sin(orbit->phase)) - arrival;
        time -= miss / (1 - orbit->radius * omega * cos(angle));
    }
    return time;
}

/* Gaussian pulses without their mean, scaled so that their squares add up to the square of the strength. */
static void draw_pulses(const struct simulation *simulation, float *samples)
{
    double sum = 0, squares = 0;
    for (uint32_t i = 0; i < simulation->samples; i++) {
        double turns =
            simulation->frequency * emission_time(&simulation->orbit, i * simulation->interval_us * 1e-6);
        double distance = 2 * (turns - floor(turns) - 0.5) / simulation->width;
        double height = exp2(-distance * distance);
        samples[i] = (float)height;
        sum += height;
        squares += height * height;
    }
    double mean = sum / simulation->samples, spread = squares - sum * mean;
    double gain = spread > 1e-12 ? simulation->strength / sqrt(spread) : 0;
    for (uint32_t i = 0; i < simulation->samples; i++)
        samples[i] = (float)(gain * (samples[i] - mean));
}

static bool check(const struct simulation *simulation, GError **error)
{
    if (g_file_test(simulation->output, G_FILE_TEST_EXISTS))
        return error_set(error, ERROR_IO, "%s exists already", simulation->output);
    if (simulation->frequency * simulation->interval_us > 0.5e6)
        return error_set(error, ERROR_VALUE,
                         "--frequency: samples %g microseconds apart hold nothing above %g Hz",
                         simulation->interval_us, 0.5e6 / simulation->interval_us);
    if (simulation->orbit.radius * 2 * G_PI / simulation->orbit.period > ORBIT_SPEED_LIMIT)
        return error_set(error, ERROR_VALUE, "--radius: this orbit is faster than %g of the speed of light",
                         ORBIT_SPEED_LIMIT);
    return true;
}

static bool simulate(const struct simulation *simulation, GError **error)
{
    if (!simulation->output)
        return error_set(error, ERROR_VALUE, "-o: no file is named; see simulate --help");
    unsigned bits = series_bits(simulation->output, error);
    if (!bits || !check(simulation, error))
        return false;

    /* The scale spreads noise and pulses together over the stored range, and 4-bit samples have no sign. */
    double deviation = sqrt(1 + simulation->strength * simulation->strength / simulation->samples);
    struct series series = {.samples = g_new(float, simulation->samples),
                            .count = simulation->samples,
                            .interval_us = simulation->interval_us,
                            .scale = (bits == 4 ? 2 : 16) / deviation,
                            .source = "simulated"};
    double offset = bits == 4 ? 7.5 / series.scale : 0;
    draw_pulses(simulation, series.samples);
    struct noise noise;
    noise_seed(&noise, simulation->seed);
    for (uint32_t i = 0; i < series.count; i++)
        series.samples[i] += (float)(offset + noise_normal(&noise));
    bool written = series_write(&series, simulation->output, bits, error);
    series_clear(&series);
    return written;
}

int simulate_main(const char *const *args)
{
    struct simulation simulation = {.samples = 1 << 18,
                                    .seed = 1,
                                    .interval_us = 250,
                                    .frequency = 100,
                                    .width = 0.1,
                                    .strength = 20,
                                    .orbit.period = 1000};
    struct flags_report report;
    g_autoptr(GError) error = NULL;
    bool parsed = flags_parse(flags, args, &simulation, &report, &error);
    if (parsed && simulation.help) {
        g_autofree char *help = flags_help(flags);
        printf("usage: pulsard-search simulate -o FILE [FLAGS]\n\nWrites noise with a pulsar in it.\n\n%s",
               help);
    } else if (!parsed || !simulate(&simulation, &error)) {
        log_error("%s", error->message);
    }
    g_free(simulation.output);
    return error ? (int)(error_kind(error) == ERROR_STORAGE ? ERROR_IO : error_kind(error)) : 0;
}
