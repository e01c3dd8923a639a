/* A work unit's hits, and its checkpoints. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/checkpoint_files.h"
#include "common/error.h"
#include "common/file.h"
#include "common/log.h"
#include "workunits/results/checkpoint.h"
#include "workunits/unit.h"

void workunit_thresholds(const struct workunit *unit, float thresholds[BACKEND_LEVELS])
{
    for (int level = 0; level < BACKEND_LEVELS; level++)
        thresholds[level] = toplist_threshold(&unit->findings.lists[level]);
}

void workunit_notable(const struct workunit *unit, float notable[BACKEND_LEVELS])
{
    for (int level = 0; level < BACKEND_LEVELS; level++)
        notable[level] = unit->findings.lists[level].notable;
}

/* A device leaves out the sums that it has seen beaten, so each try that brings a new one gets further. */
bool workunit_make_way(struct workunit *unit)
{
    bool advanced = unit->lists_changed && !findings_are_narrow(&unit->findings);
    unit->lists_changed = false;
    return advanced || findings_narrow(&unit->findings);
}

void workunit_distrust_screen(struct workunit *unit)
{
    unit->distrusts_screen = true;
}

bool workunit_distrusts_screen(const struct workunit *unit)
{
    return unit->distrusts_screen;
}

/* Returns the first hit that no search could give, or NULL. */
static const struct hit *find_impossible(const struct workunit *unit, const struct sizes *sizes,
                                         const struct hit *hits, uint32_t count)
{
    for (const struct hit *hit = hits; hit != hits + count; hit++)
        if (!(hit->level < BACKEND_LEVELS && hit->bin >= sizes->edge && hit->bin < sizes->fundamentals &&
              hit->template_index < unit->bank.count && hit->sum >= 0))
            return hit;
    return NULL;
}

bool workunit_enter(struct workunit *unit, const struct hit *hits, uint32_t count, GError **error)
{
    /* All are checked first, lest some of a faulty batch reach a checkpoint. */
    const struct hit *wrong = find_impossible(unit, unit_sizes(unit), hits, count);
    if (wrong)
        return error_set(error, ERROR_DEVICE,
                         "the device gave an impossible sum: %g at level %u, bin %u, template %u", wrong->sum,
                         wrong->level, wrong->bin, wrong->template_index);
    for (uint32_t i = 0; i < count; i++) {
        struct hit hit = hits[i];
        hit.sum = MIN(hit.sum, G_MAXFLOAT);
        unit->lists_changed |= findings_enter(&unit->findings, &hit);
    }
    return true;
}

GArray *workunit_hits(const struct workunit *unit)
{
    return findings_hits(&unit->findings);
}

GBytes *workunit_snapshot(const struct workunit *unit, uint32_t done, const struct times *times)
{
    const struct findings *findings = &unit->findings;
    g_autofree struct checkpoint *checkpoint = g_new(struct checkpoint, 1);
    checkpoint->done = done;
    checkpoint->times = *times;
    checkpoint->wide = !findings_are_narrow(findings);
    checkpoint->distrusts_screen = unit->distrusts_screen;
    checkpoint->removed_count = findings->removed_count;
    memcpy(checkpoint->removed, findings->removed, sizeof findings->removed);
    checkpoint->hit_count = 0;
    for (int level = 0; level < BACKEND_LEVELS; level++)
        for (uint32_t i = 0; i < findings->lists[level].count; i++)
            checkpoint->hits[checkpoint->hit_count++] = findings->lists[level].entries[i];
    return checkpoint_encode(checkpoint, unit_inputs(unit), unit->name);
}

GBytes *workunit_blank_snapshot(const struct workunit *unit, const struct times *times)
{
    struct checkpoint checkpoint = {
        .times = *times, .wide = unit->findings.notable > 0, .distrusts_screen = unit->distrusts_screen};
    return checkpoint_encode(&checkpoint, unit->inputs, unit->name);
}

static enum checkpoint_verdict adopt(struct workunit *unit, GBytes *bytes)
{
    g_autofree struct checkpoint *checkpoint = g_new(struct checkpoint, 1);
    enum checkpoint_verdict verdict = checkpoint_decode(checkpoint, bytes, unit->inputs);
    bool is_former = verdict == CHECKPOINT_FOREIGN && unit->former_inputs;
    if (is_former)
        verdict = checkpoint_decode(checkpoint, bytes, unit->former_inputs);
    if (verdict != CHECKPOINT_GOOD)
        return verdict;
    const struct sizes *sizes = is_former ? &unit->former_sizes : &unit->sizes;
    if (checkpoint->done > unit->bank.count ||
        find_impossible(unit, sizes, checkpoint->hits, checkpoint->hit_count) ||
        find_impossible(unit, sizes, checkpoint->removed, checkpoint->removed_count) ||
        (checkpoint->removed_count > 0 && unit->findings.notable == 0))
        return CHECKPOINT_DAMAGED;
    unit->restored_times = checkpoint->times;
    unit->distrusts_screen = checkpoint->distrusts_screen;
    if (is_former && checkpoint->done == 0)
        return CHECKPOINT_GOOD;

    struct findings *findings = &unit->findings;
    size_t size = checkpoint->removed_count * sizeof *findings->removed;
    if (unit->cleaned &&
        (is_former != unit->is_former || checkpoint->removed_count != findings->removed_count ||
         memcmp(findings->removed, checkpoint->removed, size) != 0))
        workunit_drop_series(unit);
    unit->is_former = is_former;
    findings->removed_count = checkpoint->removed_count;
    memcpy(findings->removed, checkpoint->removed, size);
    unit_begin_pass(unit);
    if (!checkpoint->wide)
        findings_narrow(findings);
    workunit_enter(unit, checkpoint->hits, checkpoint->hit_count, NULL);
    unit->restored_templates = checkpoint->done;
    return CHECKPOINT_GOOD;
}

bool workunit_restore(struct workunit *unit, GBytes *snapshot)
{
    return adopt(unit, snapshot) == CHECKPOINT_GOOD;
}

static enum checkpoint_verdict adopt_file(struct workunit *unit, const char *path)
{
    g_autoptr(GBytes) bytes = file_read(path, CHECKPOINT_SIZE_LIMIT, NULL);
    return bytes ? adopt(unit, bytes) : CHECKPOINT_DAMAGED;
}

/* 0.1.0 searched filler as it was. The step to it drowns pulsars, so none of those sums is worth keeping. */
static bool is_of_unlevelled(const struct workunit *unit, const char *path)
{
    json_auto_t *inputs = json_deep_copy(unit->former_inputs);
    g_autoptr(GBytes) bytes = file_read(path, CHECKPOINT_SIZE_LIMIT, NULL);
    g_autofree struct checkpoint *checkpoint = g_new(struct checkpoint, 1);
    return bytes && json_object_del(inputs, "levelled") == 0 &&
           checkpoint_decode(checkpoint, bytes, inputs) == CHECKPOINT_GOOD;
}

bool unit_load_checkpoint(struct workunit *unit, GError **error)
{
    const char *path = unit->paths[CHECKPOINT];
    if (!path || !g_file_test(path, G_FILE_TEST_EXISTS))
        return true;
    if (access(path, R_OK) != 0)
        return error_system(error, "cannot read %s", path);
    enum checkpoint_verdict verdict = adopt_file(unit, path);
    if (verdict == CHECKPOINT_NEWER)
        return error_set(error, ERROR_FORMAT, "%s: this checkpoint is from a newer release of pulsard", path);
    g_autofree char *previous = g_strconcat(path, CHECKPOINT_PREVIOUS, NULL);
    if (verdict == CHECKPOINT_DAMAGED && adopt_file(unit, previous) == CHECKPOINT_GOOD) {
        log_warning("%s: this checkpoint is damaged, so %s goes on from the one before", path, unit->name);
        rename(previous, path); /* or the damaged one would become the previous */
    } else if (verdict != CHECKPOINT_GOOD) {
        log_warning("%s: this checkpoint %s, so %s starts from the beginning", path,
                    verdict == CHECKPOINT_DAMAGED ? "is damaged"
                    : is_of_unlevelled(unit, path)
                        ? "comes from a release that took the filler for data, which can hide pulsars"
                        : "belongs to other inputs or flags",
                    unit->name);
    }
    if (unit->is_former)
        log_info("%s: an earlier release began this search, so it keeps that one's whitening and its lowest "
                 "frequency of %.3g Hz",
                 unit->name, unit->former_sizes.edge / unit->sizes.duration);
    return true;
}

/* Whether the checkpoint at `path` claims what a screen has cleared that the snapshot distrusts. */
static bool is_retracted(const char *path, GBytes *snapshot)
{
    if (!checkpoint_distrusts_screen(snapshot))
        return false;
    g_autoptr(GBytes) bytes = file_read(path, CHECKPOINT_SIZE_LIMIT, NULL);
    return !bytes || !checkpoint_distrusts_screen(bytes);
}

bool workunit_save(const struct workunit *unit, GBytes *snapshot, GError **error)
{
    const char *path = unit->paths[CHECKPOINT];
    if (!path)
        return true;
    g_autofree char *previous = g_strconcat(path, CHECKPOINT_PREVIOUS, NULL);
    unlink(previous);
    if (!is_retracted(path, snapshot) && link(path, previous) != 0 && errno != ENOENT)
        log_debug("cannot keep %s: %s", previous, g_strerror(errno));
    return file_write(path, g_bytes_get_data(snapshot, NULL), g_bytes_get_size(snapshot), 0666, error);
}

void workunit_discard_checkpoint(const struct workunit *unit)
{
    if (unit->paths[CHECKPOINT])
        checkpoint_files_remove(unit->paths[CHECKPOINT]);
}
