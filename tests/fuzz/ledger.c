/* The target for what a task leaves in its ledger. */
#include <math.h>

#include "client/sensors/ledger.h"
#include "tests/fuzz/fuzz.h"

#define ELAPSED_S 100.0

/* Such a ledger holds only its head and so many rows, as the daemon's copy does. */
enum { ROWS = 8 };

static void copy_part(const GArray *parts, const char *label, void *place, size_t room)
{
    const struct part *part = fuzz_find(parts, label);
    if (part)
        memcpy(place, part->data, MIN(part->size, room));
}

static void check_seconds(double seconds)
{
    g_assert_true(seconds >= 0 && seconds <= ROWS * ELAPSED_S);
}

/* The parts "rows" and "kernels" are those tables, and "figures" those of the first row. */
void fuzz_ledger(const GArray *parts)
{
    const struct part *rows = fuzz_find(parts, "rows");
    uint32_t taken = rows ? (uint32_t)MIN(rows->size / sizeof(struct shared_row) + 1, ROWS) : 1;
    size_t bytes = taken * sizeof(struct shared_row);
    g_autofree struct shared_ledger *ledger = g_malloc0(offsetof(struct shared_ledger, rows) + bytes);
    ledger->loaded = 1;
    ledger->taken = taken;
    copy_part(parts, "rows", ledger->rows, bytes);
    copy_part(parts, "figures", &ledger->rows[0].figures, sizeof(struct shared_figures));
    copy_part(parts, "kernels", ledger->kernels, sizeof ledger->kernels);

    struct ledger_sum sum = ledger_add_up(ledger, ELAPSED_S);
    struct profile profile = ledger_read_profile(ledger, &sum, ELAPSED_S);
    g_assert_true(!sum.unknown == !isnan(sum.time.gpu_s));
    if (!sum.unknown) {
        check_seconds(sum.time.gpu_s);
        check_seconds(sum.time.error_s);
    }
    check_seconds(profile.active_s);
    check_seconds(profile.gaps_s);
    check_seconds(profile.kernels[0].gpu_s);
    json_auto_t *record = profile_to_json(&profile);
    g_autofree char *text = json_dumps(record, JSON_ENCODE_ANY);
    g_assert_nonnull(text);
    g_assert_true(profile_from_json(record).launches <= profile.launches);
}
