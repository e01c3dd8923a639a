#include "workunits/astronomy/sift.h"

#include <math.h>
#include <string.h>

#include "common/error.h"
#include "workunits/results/chance.h"

#define ARECIBO_DURATION 275.0 /* assumed of Einstein@Home's results whose series is not at hand */
#define BRIGHT_SUM 100         /* from which a signal's single harmonics make lines of their own */
#define VERY_BRIGHT_SUM 1000   /* and those beyond its own sum */
#define HARMONIC_LIMIT 64
/* How far sidelobes are followed, in spin frequencies. Those of the first two harmonics are the strongest. */
#define SIDELOBE_SPAN 0.02
#define NEAR_SIDELOBE_SPAN 0.15
#define USUAL_PADDING 3
#define TRACK_POINTS 16
#define MOST_TERMS 16
#define FRACTION_SHARE 0.9 /* of a line's power, which one at a multiple must hold to stand for it */
#define PAIR_SHARE 0.5
#define PAIR_SUM 1.2
#define BLEND_SHARE 0.35
#define BLEND_CONTRAST 2.2  /* in power for each term */
#define REMNANT_LIMIT 200   /* in one trial */
#define NEIGHBOUR_SHARE 0.4 /* of a remnant's power, which the next harmonic has */
#define COMB_EXCESS 1.5     /* or the sum of all that is left */

static char *series_in(const char *folder, const struct trial *trial)
{
    const char *recorded = json_string_value(json_object_get(trial->result.search, "series"));
    g_autofree char *own = recorded ? g_path_get_basename(recorded) : NULL,
                    *stem = g_path_get_basename(trial->path);
    if (strrchr(stem, '.'))
        *strrchr(stem, '.') = '\0';
    const char *first = trial->result.search ? ".dat" : ".bin4",
               *second = trial->result.search ? ".tim" : ".binary";
    const char *names[][2] = {{own, ""}, {stem, first}, {stem, second}};
    for (size_t i = own ? 0 : 1; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *path = g_strconcat(folder, "/", names[i][0], names[i][1], NULL);
        if (g_file_test(path, G_FILE_TEST_IS_REGULAR))
            return g_steal_pointer(&path);
    }
    return NULL;
}

static char *find_series(const struct trial *trial, const char *hint)
{
    if (hint)
        return g_file_test(hint, G_FILE_TEST_IS_DIR) ? series_in(hint, trial) : g_strdup(hint);
    const char *recorded = json_string_value(json_object_get(trial->result.search, "series"));
    if (recorded && g_path_is_absolute(recorded) && g_file_test(recorded, G_FILE_TEST_IS_REGULAR))
        return g_strdup(recorded);
    g_autofree char *folder = g_path_get_dirname(trial->path);
    return series_in(folder, trial);
}

/* Einstein@Home's results tell nothing of their series, and cap their significances. */
static void complete(struct trial *trial)
{
    g_auto(Series) series = {0};
    bool known = trial->series && series_read(&series, NULL, trial->series, NULL, NULL);
    trial->dispersion_measure = known ? series.dispersion_measure : NAN;
    trial->duration = known ? series.count * series.interval_us * 1e-6 : ARECIBO_DURATION;
    for (struct result_line *line = trial->result.lines; line < trial->result.lines + trial->result.count;
         line++)
        if (line->significance >= OFF_THE_SCALE)
            line->significance = chance_true_significance(line->harmonics, resultfile_sum(line));
}

struct trial *sift_read_trial(const char *path, const char *hint, GError **error)
{
    struct trial *trial = g_new0(struct trial, 1);
    trial->path = g_strdup(path);
    if (!resultfile_read(&trial->result, path, error)) {
        if (formats_is_series(path) && g_file_test(path, G_FILE_TEST_EXISTS)) {
            g_clear_error(error);
            error_set(error, ERROR_FORMAT, "%s: a series, not a result; search it first", path);
        }
        sift_free_trial(trial);
        return NULL;
    }
    trial->series = find_series(trial, hint);
    trial->dispersion_measure = resultfile_number(&trial->result, "dm");
    trial->duration = resultfile_number(&trial->result, "duration_s");
    double padding =
        json_number_value(json_object_get(json_object_get(trial->result.search, "inputs"), "padding"));
    trial->padding = padding >= 1 ? padding : USUAL_PADDING;
    if (!trial->result.search)
        complete(trial);
    return trial;
}

void sift_free_trial(void *data)
{
    struct trial *trial = data;
    resultfile_clear(&trial->result);
    g_free(trial->path);
    g_free(trial->series);
    g_free(trial);
}

struct detection {
    const struct result_line *line;
    unsigned trial, place; /* the detections of a trial lie together, in the order of its lines */
    double rank;
    double centre, sweep; /* the middle and half the range of the frequency at the telescope */
};

/* A fundamental that stands before its stronger harmonic keeps that place. Off Einstein@Home's scale a bin is
 * listed with its largest power, not its largest sum, so powers must rank it. */
static double rank_of(const struct resultfile *result, unsigned place)
{
    const struct result_line *line = &result->lines[place];
    if (!result->search)
        return line->significance >= OFF_THE_SCALE ? OFF_THE_SCALE + line->power : line->significance;
    return place == 0 && result->count > 1 ? fmax(line[0].significance, line[1].significance)
                                           : line->significance;
}

static struct detection detect(const GPtrArray *trials, unsigned index, unsigned place)
{
    const struct trial *trial = trials->pdata[index];
    const struct result_line *line = &trial->result.lines[place];
    double omega = 2 * G_PI / line->orbit.period, low = INFINITY, high = -INFINITY;
    for (int i = 0; i <= TRACK_POINTS; i++) {
        double speed =
            line->orbit.radius * omega * cos(omega * trial->duration * i / TRACK_POINTS + line->orbit.phase);
        low = fmin(low, speed);
        high = fmax(high, speed);
    }
    return (struct detection){line,
                              index,
                              place,
                              rank_of(&trial->result, place),
                              line->frequency * (1 + (low + high) / 2),
                              line->frequency * (high - low) / 2};
}

static int by_rank(const void *left, const void *right)
{
    const struct detection *a = *(const struct detection *const *)left,
                           *b = *(const struct detection *const *)right;
    return (a->rank < b->rank) - (a->rank > b->rank);
}

/* Power beyond the noise's. */
static double excess_of(const struct detection *detection)
{
    return resultfile_sum(detection->line) - detection->line->harmonics;
}

/* For each k from 2 on, the strongest of the trial's lines at k times this one's frequency, or NULL. */
static void find_multiples(const struct detection *all, const struct trial *trial,
                           const struct detection *own, const struct detection *multiples[MOST_TERMS + 1])
{
    for (const struct detection *other = all; other < all + trial->result.count; other++) {
        double k = round(other->centre / own->centre);
        if (k >= 2 && k <= own->line->harmonics && !multiples[(int)k] &&
            fabs(other->centre - k * own->centre) < (1 + k / 2) / trial->duration)
            multiples[(int)k] = other;
    }
}

/* Whether a few of the line's terms stand far above the others, as they do where it falls on unrelated
 * signals. The harmonics of one pulse fall off evenly. */
static bool is_blend(const struct detection *own, const struct detection *multiple)
{
    double share = excess_of(multiple) / excess_of(own);
    return share > BLEND_SHARE && share * own->line->harmonics > BLEND_CONTRAST * multiple->line->harmonics;
}

/* Whether the lines at multiples j and k hold more than all of it. A pulse with more harmonics has such lines
 * of its own. */
static bool is_pair(const struct detection *own, const struct detection *const *multiples, unsigned j,
                    unsigned k)
{
    if (!multiples[j] || k % j == 0 || own->line->harmonics == MOST_TERMS)
        return false;
    double first = excess_of(multiples[j]) / excess_of(own),
           second = excess_of(multiples[k]) / excess_of(own);
    return fmin(first, second) > PAIR_SHARE && first + second > PAIR_SUM;
}

/* A line at a fraction of a spin can beat the spin's own: by the noise in its other terms, by reaching three
 * harmonics under the Nyquist frequency where that sums two, or by falling on a second signal too. It then
 * ranks just under the lines that it lives on. */
static void rank_under_multiples(const struct detection *all, const struct trial *trial,
                                 struct detection *own)
{
    const struct detection *multiples[MOST_TERMS + 1] = {0};
    find_multiples(all, trial, own, multiples);
    unsigned terms = own->line->harmonics;
    for (unsigned k = 2; k <= terms; k++) {
        if (!multiples[k])
            continue;
        unsigned reached = terms / k, harmonics = multiples[k]->line->harmonics;
        double needed =
            (FRACTION_SHARE * excess_of(own) - sqrt(terms)) * fmin((double)harmonics / reached, 1);
        if ((harmonics < 2 * reached && 2 * harmonics > reached && excess_of(multiples[k]) > needed) ||
            (k > 2 && is_blend(own, multiples[k])))
            own->rank = fmin(own->rank, nextafter(multiples[k]->rank, 0));
        for (unsigned j = 2; j < k; j++)
            if (is_pair(own, multiples, j, k))
                own->rank = fmin(own->rank, nextafter(fmin(multiples[j]->rank, multiples[k]->rank), 0));
    }
}

/* The result has the fundamental of a bright signal first already. */
static void detect_all(GArray *detections, const GPtrArray *trials, unsigned index)
{
    const struct trial *trial = trials->pdata[index];
    unsigned count = trial->result.count, start = detections->len;
    for (unsigned place = 0; place < count; place++) {
        struct detection detection = detect(trials, index, place);
        g_array_append_val(detections, detection);
    }
    for (unsigned place = count; trial->result.search && place-- > 0;) {
        struct detection *all = &g_array_index(detections, struct detection, start);
        if (place > 0 || resultfile_sum(all[place].line) < VERY_BRIGHT_SUM)
            rank_under_multiples(all, trial, &all[place]);
    }
}

/* Whether the weaker line would be no signal without every m-th harmonic of the stronger. Those hold about
 * one part in m of its power, and up to twice that if it has an interpulse. */
static bool lives_on(const struct result_line *strong, const struct result_line *weak, double m,
                     const struct trial *trial)
{
    double rest = resultfile_sum(weak) - 2 * (resultfile_sum(strong) - strong->harmonics) / m;
    double chances =
        resultfile_number(&trial->result, "templates") * resultfile_number(&trial->result, "trials");
    return log10(chances) - chance_true_significance(weak->harmonics, fmax(rest, 0)) > SIFT_NOISE_LOG_CHANCE;
}

/* Whether some harmonic in the weaker line's sum lies on one of the stronger's, or on its sidelobes, whose
 * power falls as (pi * bins)^-2. The brighter a signal, the more of its harmonics can matter. A listed
 * frequency is off by up to half a padded bin, and its harmonics by multiples of that. Two pulsars often come
 * near some fraction such as 5/7 by chance, so there the powers must fit too. */
static bool explains(const struct detection *strong, const struct detection *weak, const struct trial *trial)
{
    double sum = resultfile_sum(strong->line), harmonics = strong->line->harmonics;
    bool bright = sum > BRIGHT_SUM, own = trial->result.search != NULL;
    double sidelobes = bright ? sqrt(sum / resultfile_sum(weak->line)) / (G_PI * trial->duration) : 0;
    double grain = 0.5 / (trial->padding * trial->duration);
    for (unsigned k = 1; k <= weak->line->harmonics; k++) {
        double m = round(k * weak->centre / strong->centre);
        double most = !bright && !own                   ? (k == 1 ? harmonics : 1)
                      : k == 1 && sum > VERY_BRIGHT_SUM ? HARMONIC_LIMIT
                                                        : 2 * harmonics;
        double span = own && m <= 2 ? NEAR_SIDELOBE_SPAN : SIDELOBE_SPAN;
        double reach = 1.1 / trial->duration + fmin(sidelobes, span * strong->centre);
        if (m >= 1 && m <= most &&
            fabs(k * weak->centre - m * strong->centre) <
                reach + m * (strong->sweep + grain) + k * (weak->sweep + grain) &&
            (k == 1 || m == 1 || !own || lives_on(strong->line, weak->line, m, trial)))
            return true;
    }
    return false;
}

/* Whether this is the very line that the search took out. */
static bool was_subtracted(const struct detection *detection, const struct trial *trial)
{
    return resultfile_has_removed(&trial->result, detection->line->frequency,
                                  0.5 / (trial->padding * trial->duration));
}

/* Whether a line at m times a subtracted signal's frequency is too strong and too lonely to be left of it.
 * What a pulse leaves is spread over neighbouring harmonics, while another pulsar is there by chance. */
static bool stands_alone(const struct detection *weak, double m, const struct trial *trial)
{
    double least = NEIGHBOUR_SHARE * excess_of(weak);
    unsigned terms = weak->line->harmonics;
    double seen = fmax(resultfile_number(&trial->result, "threshold"), resultfile_cut(&trial->result));
    if (m <= 2 || was_subtracted(weak, trial) || !(chance_true_significance(terms, least + terms) > seen))
        return false;
    const struct detection *all = weak - weak->place;
    for (const struct detection *other = all; other < all + trial->result.count; other++) {
        double spin = weak->centre / m, reach = 2 / trial->duration + other->sweep;
        bool beside = fabs(fabs(other->centre - weak->centre) - spin) < reach + weak->sweep &&
                      other->line->harmonics <= 2 * terms && excess_of(other) > least;
        bool under = fabs(other->centre - spin) < reach && excess_of(other) > COMB_EXCESS * excess_of(weak);
        if ((beside || under) && !was_subtracted(other, trial))
            return false;
    }
    return true;
}

/* Where the search has taken the stronger signal out, its sidelobes and fractions are gone. A part of a bank
 * may have taken it for another multiple, though, and a pulse that changes its shape leaves harmonics. */
static bool is_remnant(const struct detection *strong, const struct detection *weak,
                       const struct trial *trial)
{
    const struct detection *low = weak->centre < strong->centre ? weak : strong,
                           *high = low == weak ? strong : weak;
    double m = round(high->centre / low->centre), grain = 0.5 / (trial->padding * trial->duration);
    return m <= (low == weak ? weak->line->harmonics : 2 * strong->line->harmonics) &&
           fabs(high->centre - m * low->centre) <
               1.1 / trial->duration + m * (low->sweep + grain) + high->sweep + grain &&
           (low == weak || !stands_alone(weak, m, trial));
}

/* A line that others may belong to. */
struct leader {
    const struct detection *detection;
    unsigned signal;
    bool is_left; /* it is what subtracting has left of the signal, and has fractions like any other line */
};

static bool is_gone(const struct leader *leader, const struct trial *trial)
{
    const struct detection *own = leader->detection;
    double reach = 1 / trial->duration + fabs(own->centre - own->line->frequency) + own->sweep;
    return !leader->is_left && resultfile_has_removed(&trial->result, own->line->frequency, reach);
}

/* The first of these leaders that the line belongs to, or NULL. */
static const struct leader *find_leader(const GArray *leaders, const struct detection *weak,
                                        const struct trial *trial)
{
    for (unsigned i = 0; i < leaders->len; i++) {
        const struct leader *leader = &g_array_index(leaders, struct leader, i);
        if ((is_gone(leader, trial) ? is_remnant : explains)(leader->detection, weak, trial))
            return leader;
    }
    return NULL;
}

static void clear_signal(void *signal)
{
    g_free(((struct signal *)signal)->significances);
}

static double count_chances(const GPtrArray *trials)
{
    double count = 0;
    for (unsigned i = 0; i < trials->len; i++) {
        const struct resultfile *result = &((const struct trial *)trials->pdata[i])->result;
        count += resultfile_number(result, "templates") * resultfile_number(result, "trials");
    }
    return count;
}

GArray *sift_signals(const GPtrArray *trials)
{
    g_autoptr(GArray) detections = g_array_new(FALSE, FALSE, sizeof(struct detection));
    for (unsigned i = 0; i < trials->len; i++)
        detect_all(detections, trials, i);
    g_autoptr(GPtrArray) ranked = g_ptr_array_sized_new(detections->len);
    for (unsigned i = 0; i < detections->len; i++)
        g_ptr_array_add(ranked, &g_array_index(detections, struct detection, i));
    g_ptr_array_sort(ranked, by_rank);

    double log_chances = log10(count_chances(trials));
    g_autoptr(GArray) leaders = g_array_new(FALSE, FALSE, sizeof(struct leader));
    g_autoptr(GPtrArray) remnants_by_trial = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    for (unsigned i = 0; i < trials->len; i++)
        g_ptr_array_add(remnants_by_trial, g_array_new(FALSE, FALSE, sizeof(struct leader)));
    GArray *signals = g_array_new(FALSE, FALSE, sizeof(struct signal));
    g_array_set_clear_func(signals, clear_signal);
    for (unsigned i = 0; i < ranked->len; i++) {
        const struct detection *detection = ranked->pdata[i];
        const struct trial *trial = trials->pdata[detection->trial];
        GArray *remnants = remnants_by_trial->pdata[detection->trial];
        const struct leader *leader = find_leader(leaders, detection, trial);
        if (!leader)
            leader = find_leader(remnants, detection, trial);
        unsigned k = leader ? leader->signal : signals->len;
        if (k == SIFT_SIGNAL_LIMIT)
            continue;
        if (!leader) {
            struct signal signal = {trial, *detection->line, detection->line->frequency,
                                    .significances = g_new0(float, trials->len),
                                    .log_chance = log_chances - detection->line->significance};
            g_array_append_val(signals, signal);
            g_array_append_vals(leaders, &(struct leader){detection, k, false}, 1);
        } else if (remnants->len < REMNANT_LIMIT && is_gone(leader, trial) &&
                   !was_subtracted(detection, trial) &&
                   log_chances - detection->line->significance < SIFT_NOISE_LOG_CHANCE &&
                   !find_leader(remnants, detection, trial)) {
            g_array_append_vals(remnants, &(struct leader){detection, k, true}, 1);
        }
        struct signal *signal = &g_array_index(signals, struct signal, k);
        signal->lines++;
        if (signal->significances[detection->trial] == 0) {
            signal->trials++;
            signal->significances[detection->trial] = (float)detection->line->significance;
        }
    }
    return signals;
}
