#include "workunits/input/bank.h"

#include <string.h>
#include <zlib.h>

#include "common/file.h"
#include "workunits/input/table.h"
#include "workunits/options/options.h"

/* In the order of OPTIONS_BANK_KINDS. */
enum kind { EINSTEIN, PEASOUP, PEASOUP_3D, UNKNOWN };

struct reading {
    enum kind kind;
    bool named; /* by --bank-kind */
    const struct orbit_sampling *sampling;
    struct bank bank;
    uint32_t room; /* for templates */
};

/* No orbit lasts under a second, so a smaller number is an angular velocity. Comments have no say. */
static bool settle_kind(struct reading *reading, const struct table_row *row, enum kind *kind, GError **error)
{
    *kind = reading->named ? reading->kind : row->values[0] > 0 && row->values[0] < 1 ? PEASOUP : EINSTEIN;
    if (row->values[1] == 0) { /* isolated, in any kind */
        if (row->values[0] == 0 && reading->kind != UNKNOWN)
            *kind = reading->kind;
        return true;
    }
    if (reading->kind != UNKNOWN && reading->kind != *kind)
        return error_set(error, ERROR_VALUE,
                         "it is unclear whether column 1 has periods or angular velocities; add --bank-kind "
                         "einstein or peasoup");
    reading->kind = *kind;
    return true;
}

static bool convert(struct reading *reading, const struct table_row *row, struct orbit_elements *elements,
                    GError **error)
{
    const double *values = row->values;
    enum kind kind;
    if (!settle_kind(reading, row, &kind, error))
        return false;
    /* Einstein@Home's application ignores further columns. */
    bool ignores =
        kind == EINSTEIN && (reading->named || reading->sampling->resampler == RESAMPLER_COMPATIBLE);
    bool has_five = row->count == 5 && !ignores && (kind != EINSTEIN || (values[4] > 0 && values[4] < 1));
    if (has_five && values[4] != 0)
        return error_set(
            error, ERROR_VALUE,
            "this bank is eccentric (e = %g), and the search has only circular orbits; make those with "
            "'pulsard bank'",
            values[4]);
    if (kind == EINSTEIN)
        *elements = (struct orbit_elements){values[0], values[1], values[2]};
    else if (values[1] == 0)
        *elements = BANK_ISOLATED;
    else if (kind == PEASOUP_3D)
        *elements = (struct orbit_elements){2 * G_PI / values[0], values[1], values[2]};
    else {
        double phase = G_PI - values[2] + (has_five ? values[3] : 0);
        *elements = (struct orbit_elements){2 * G_PI / values[0], values[1],
                                            phase - 2 * G_PI * floor(phase / (2 * G_PI))};
    }
    return true;
}

static bool add(struct reading *reading, struct orbit_elements elements, GError **error)
{
    struct orbit orbit;
    if (!orbit_prepare(&orbit, &elements, reading->sampling, error))
        return false;
    if (reading->sampling->resampler == RESAMPLER_COMPATIBLE)
        elements = (struct orbit_elements){(float)elements.period, orbit.tau, orbit.psi};
    g_assert(reading->bank.count < reading->room);
    reading->bank.orbits[reading->bank.count] = orbit;
    reading->bank.elements[reading->bank.count++] = elements;
    return true;
}

static bool take_template(void *reading, const struct table_row *row, GError **error)
{
    struct orbit_elements elements = {0};
    return convert(reading, row, &elements, error) && add(reading, elements, error);
}

static bool reserve(void *context, uint32_t rows, const char *name, GError **error)
{
    struct reading *reading = context;
    struct bank *bank = &reading->bank;
    reading->room = rows;
    bank->elements = g_try_new(struct orbit_elements, rows);
    bank->orbits = g_try_new(struct orbit, rows);
    return rows == 0 || (bank->elements && bank->orbits) ||
           error_memory(error, name, rows * (sizeof *bank->elements + sizeof *bank->orbits));
}

static const struct table_name names[TABLE_COLUMN_LIMIT] = {{"period|p_?orb|angular|^(pb?|w)$"},
                                                            {"radius|tau|a.?sin|semi|^(a1|x)$"},
                                                            {"phase|psi|phi"},
                                                            {"periastron"},
                                                            {"^ecc|^e$"}};

static const struct table_format format = {.columns = 3,
                                           .description = "a period, a radius and a phase",
                                           .size_limit = BANK_SIZE_LIMIT,
                                           .row_limit = BANK_TEMPLATE_LIMIT,
                                           .bad_row = ERROR_VALUE,
                                           .take = take_template,
                                           .reserve = reserve,
                                           .names = names,
                                           .units = "seconds, light-seconds and radians"};

/* As `pulsard bank` and peasoup's generator write it, in the comments that a bank starts with. */
static double stated_duration(const char *text)
{
    static const struct {
        const char *label;
        double seconds;
    } forms[] = {{"# pulsard bank --duration ", 1}, {"# TOBS (h):", 3600}};
    for (; *text && !g_ascii_isdigit(*text); text = table_next_line(text)) {
        const char *comment = text + strcspn(text, "#\r\n");
        for (size_t i = 0; i < G_N_ELEMENTS(forms); i++)
            if (strncmp(comment, forms[i].label, strlen(forms[i].label)) == 0)
                return forms[i].seconds * g_ascii_strtod(comment + strlen(forms[i].label), NULL);
    }
    return 0;
}

static struct reading start(const char *kind, const struct orbit_sampling *sampling)
{
    g_auto(GStrv) kinds = g_strsplit(OPTIONS_BANK_KINDS, "|", -1);
    struct reading reading = {.named = kind != NULL, .sampling = sampling};
    while (reading.kind < UNKNOWN && g_strcmp0(kinds[reading.kind], kind) != 0)
        reading.kind++;
    return reading;
}

static bool finish(struct bank *bank, struct reading *reading, bool whole)
{
    *bank = reading->bank;
    if (!whole)
        bank_clear(bank);
    bank->digest = (uint32_t)crc32_z(0, (const Bytef *)bank->elements, bank->count * sizeof *bank->elements);
    return whole;
}

/* A worker's tasks mostly share one bank, and preparing it costs more than reading a series. So the last one
 * is kept, under its file's bytes and all else that it depends on. */
#define KEPT_SIZE_LIMIT (4U << 20)
static struct {
    GMutex lock;
    GBytes *text;
    char *kind;
    struct orbit_sampling sampling;
    struct bank bank;
} kept;

static struct bank copy(const struct bank *bank)
{
    return (struct bank){bank->count, g_memdup2(bank->elements, bank->count * sizeof *bank->elements),
                         g_memdup2(bank->orbits, bank->count * sizeof *bank->orbits), bank->digest,
                         bank->duration};
}

static bool recall(struct bank *bank, GBytes *text, const char *kind, const struct orbit_sampling *sampling)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&kept.lock);
    bool same = kept.text && g_bytes_equal(kept.text, text) && g_strcmp0(kept.kind, kind) == 0 &&
                kept.sampling.resampler == sampling->resampler &&
                kept.sampling.samples == sampling->samples && kept.sampling.interval == sampling->interval;
    if (same)
        *bank = copy(&kept.bank);
    return same;
}

static void keep(const struct bank *bank, GBytes *text, const char *kind,
                 const struct orbit_sampling *sampling)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&kept.lock);
    g_clear_pointer(&kept.text, g_bytes_unref);
    g_free(kept.kind);
    bank_clear(&kept.bank);
    kept.text = g_bytes_ref(text);
    kept.kind = g_strdup(kind);
    kept.sampling = *sampling;
    kept.bank = copy(bank);
}

bool bank_read(struct bank *bank, const char *path, const char *kind, const struct orbit_sampling *sampling,
               GError **error)
{
    g_autoptr(GBytes) text = file_read(path, format.size_limit, error);
    if (!text) {
        *bank = (struct bank){0};
        return false;
    }
    if (recall(bank, text, kind, sampling))
        return true;
    size_t size;
    const char *data = g_bytes_get_data(text, &size);
    struct reading reading = start(kind, sampling);
    if (!finish(bank, &reading, size == 0 || table_parse(data, size, path, &format, &reading, error)))
        return false;
    bank->duration = size ? stated_duration(data) : 0;
    if (size <= KEPT_SIZE_LIMIT)
        keep(bank, text, kind, sampling);
    return true;
}

bool bank_make(struct bank *bank, const struct orbit_elements *elements, uint32_t count,
               const struct orbit_sampling *sampling, GError **error)
{
    struct reading reading = start(NULL, sampling);
    bool whole = reserve(&reading, count, "the bank", error);
    for (uint32_t i = 0; i < count && whole; i++)
        whole = add(&reading, elements[i], error);
    return finish(bank, &reading, whole);
}

void bank_clear(struct bank *bank)
{
    g_free(bank->elements);
    g_free(bank->orbits);
    *bank = (struct bank){0};
}
