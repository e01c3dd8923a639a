/* `simulate`: a pulsar in a circular orbit, in white noise or in real data. */
#include "workunits/astronomy/command.h"
#include "workunits/astronomy/metric.h"
#include "workunits/input/noise.h"
#include "workunits/input/series.h"
#include "workunits/program/commands.h"

#define EPOCH_MJD 60000
#define CENTRE_MHZ 1400

enum { GIVEN_NOISE = 1, GIVEN_ORBIT = 2 };

struct simulation {
    char *output, *input, *bits, *signedness;
    uint32_t samples, seed;
    double interval_us, dispersion_measure, frequency, width, strength, acceleration;
    struct orbit_elements orbit;
};

#define FIELD(name) offsetof(struct simulation, name)

static const struct flag flags[] = {
    {'o', "output-file", "FILE", "NAME.dat (with NAME.inf), NAME.tim, NAME.bin4 or NAME.binary", FLAG_TEXT,
     FIELD(output)},
    {'i', "input-file", "FILE", "add the pulsar to this series, instead of to noise", FLAG_TEXT,
     FIELD(input)},
    {0, "signed", "yes|no", "whether that, if an 8-bit .tim, has signed samples", FLAG_TEXT,
     FIELD(signedness)},
    {0, "bits", "8|16|32", "of a .tim's samples (32)", FLAG_TEXT, FIELD(bits)},
    {0, "samples", "N", "length (262144)", FLAG_INT, FIELD(samples), SERIES_LEAST_SAMPLES,
     SERIES_SAMPLE_LIMIT, GIVEN_NOISE},
    {0, "interval", "MICROSECONDS", "between samples (250)", FLAG_DOUBLE, FIELD(interval_us), 1e-3, 1e9,
     GIVEN_NOISE},
    {0, "dm", "DM", "for the header (0)", FLAG_DOUBLE, FIELD(dispersion_measure), 0, 1e6, GIVEN_NOISE},
    {0, "frequency", "HZ", "the pulsar's spin (100)", FLAG_DOUBLE, FIELD(frequency), 1e-6, 1e6},
    {0, "width", "FRACTION", "of a turn, at half the pulse's height (0.1)", FLAG_DOUBLE, FIELD(width), 1e-3,
     1},
    {0, "strength", "SNR", "of the ideally folded pulse; 0 for noise (20)", FLAG_DOUBLE, FIELD(strength), 0,
     1e9},
    {0, "period", "S", "of the orbit (1000)", FLAG_DOUBLE, FIELD(orbit.period), 1e-3, 1e12, GIVEN_ORBIT},
    {0, "radius", "LIGHT-SECONDS", "of the orbit, projected (0: isolated)", FLAG_DOUBLE, FIELD(orbit.radius),
     0, 1e6, GIVEN_ORBIT},
    {0, "phase", "RADIANS", "of the orbit at the first sample (0)", FLAG_DOUBLE, FIELD(orbit.phase), -100,
     100, GIVEN_ORBIT},
    {0, "accel", "M/S^2", "a constant acceleration away from us, instead of an orbit", FLAG_DOUBLE,
     FIELD(acceleration), -1e6, 1e6},
    {0, "seed", "N", "for the noise (1)", FLAG_INT, FIELD(seed), 1, G_MAXINT32, GIVEN_NOISE},
    COMMAND_HELP_FLAG,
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

/* Gaussian pulses without their mean, scaled so that their squares add up to the square of `strength`. */
static void add_pulses(const struct simulation *simulation, double strength, struct series *series)
{
    g_autofree float *heights = g_new(float, series->count);
    double sum = 0, squares = 0;
    for (uint32_t i = 0; i < series->count; i++) {
        double turns =
            simulation->frequency * emission_time(&simulation->orbit, i * series->interval_us * 1e-6);
        double distance = 2 * (turns - floor(turns) - 0.5) / simulation->width;
        double height = exp2(-distance * distance);
        heights[i] = (float)height;
        sum += height;
        squares += height * height;
    }
    double mean = sum / series->count, spread = squares - sum * mean;
    double gain = spread > 1e-12 ? strength / sqrt(spread) : 0;
    for (uint32_t i = 0; i < series->count; i++)
        series->samples[i] += (float)(gain * (heights[i] - mean));
}

/* From the steps between neighbours, which slow drifts hardly touch. */
static double white_deviation(const struct series *series)
{
    double squares = 0;
    for (uint32_t i = 1; i < series->count; i++)
        squares += pow((double)series->samples[i] - series->samples[i - 1], 2);
    return sqrt(squares / (2.0 * (series->count - 1)));
}

static void draw_noise(const struct simulation *simulation, struct series *series)
{
    *series = (struct series){.samples = g_new(float, simulation->samples),
                              .count = simulation->samples,
                              .interval_us = simulation->interval_us,
                              .start_mjd = EPOCH_MJD,
                              .centre_mhz = CENTRE_MHZ,
                              .dispersion_measure = simulation->dispersion_measure,
                              .barycentred = true,
                              .source = "simulated"};
    struct noise noise;
    noise_seed(&noise, simulation->seed);
    for (uint32_t i = 0; i < series->count; i++)
        series->samples[i] = (float)noise_normal(&noise);
}

static bool check_flags(const struct simulation *simulation, unsigned given, GError **error)
{
    if (!command_check_output(simulation->output, error))
        return false;
    g_autofree char *inf = formats_companion(simulation->output);
    if (inf && !command_check_output(inf, error))
        return false;
    if (formats_of(simulation->output) == FORMAT_UNKNOWN)
        return error_set(error, ERROR_FORMAT, "%s: the name must end in .dat, .tim, .bin4 or .binary",
                         simulation->output);
    if (simulation->bits && formats_of(simulation->output) != FORMAT_SIGPROC)
        return error_set(error, ERROR_USAGE, "--bits applies only to a .tim");
    if (simulation->input && given & GIVEN_NOISE)
        return error_set(error, ERROR_USAGE, "-i goes with none of --samples, --interval, --dm and --seed");
    if (simulation->acceleration != 0 && given & GIVEN_ORBIT)
        return error_set(error, ERROR_USAGE, "--accel goes with none of --period, --radius and --phase");
    if (simulation->orbit.radius * 2 * G_PI / simulation->orbit.period > ORBIT_SPEED_LIMIT)
        return error_set(error, ERROR_VALUE, "--radius: this orbit is faster than %g of the speed of light",
                         ORBIT_SPEED_LIMIT);
    return true;
}

static bool simulate(void *data, unsigned given, GError **error)
{
    struct simulation *simulation = data;
    g_auto(Series) series = {0};
    if (!check_flags(simulation, given, error))
        return false;
    if (!simulation->input)
        draw_noise(simulation, &series);
    else if (!series_read(&series, NULL, simulation->input, simulation->signedness, error))
        return false;
    if (simulation->strength > 0 && simulation->frequency * series.interval_us > 0.5e6)
        return error_set(error, ERROR_VALUE,
                         "--frequency: samples %g microseconds apart hold nothing above %g Hz",
                         series.interval_us, 0.5e6 / series.interval_us);
    if (simulation->acceleration != 0 &&
        !metric_accelerating_orbit(&simulation->orbit, simulation->acceleration,
                                   fabs(simulation->acceleration), series.count * series.interval_us * 1e-6,
                                   simulation->frequency, error))
        return false;
    if (simulation->strength > 0)
        add_pulses(simulation, simulation->strength * (simulation->input ? white_deviation(&series) : 1),
                   &series);
    series.format = formats_of(simulation->output);
    unsigned bits = simulation->bits ? (unsigned)g_ascii_strtoull(simulation->bits, NULL, 10) : 32;
    return series_write(&series, simulation->output, bits, error);
}

int simulate_main(const char *const *args)
{
    static const struct command command = {"simulate -o FILE [FLAGS]",
                                           "Writes noise, or a copy of a series, with a pulsar in it.", flags,
                                           simulate};
    struct simulation simulation = {.samples = 1 << 18,
                                    .seed = 1,
                                    .interval_us = 250,
                                    .frequency = 100,
                                    .width = 0.1,
                                    .strength = 20,
                                    .orbit.period = 1000};
    return command_run(&command, args, &simulation);
}
