/* One -i/-o pair of a command line, loaded and ready for a back end, with the candidates found so far.
 *
 * A work unit has no lock. `workunit_enter`, `workunit_thresholds` and `workunit_snapshot` are quick, touch
 * no file, and belong to one thread at a time. `workunit_save` may run on another meanwhile. Different work
 * units share nothing. */
#pragma once

#include "backends/backend.h"
#include "common/times.h"
#include "workunits/options/options.h"

struct workunit;

/* Who computed a result, for its header. NULL strings are written as "unknown". */
struct result_author {
    int user_id, host_id;
    const char *user_name, *host_cpid;
};

/* Reads the pair's inputs, and the checkpoint if options->checkpoint names one that exists. Relative names
 * are taken from `dir` (NULL: the working directory), as names.h says. An output that holds anything but a
 * result that could be this pair's is an error. A checkpoint that is damaged or belongs to other inputs is
 * logged and not used (the one before may be); one from a newer release is an error. Keeps no pointer into
 * its arguments. An error's kind is the search's exit code, or ERROR_STORAGE. The options must have passed
 * overlap_check(). */
struct workunit *workunit_load(const struct options *options, unsigned pair, const char *dir, GError **error);
void workunit_free(struct workunit *unit);

/* Whether the output held this pair's result when it was loaded, so that a bundle skips it. */
bool workunit_is_done(const struct workunit *unit);

/* The input's file name, without folders. */
const char *workunit_name(const struct workunit *unit);

const struct job_spec *workunit_spec(const struct workunit *unit);

/* Fails with ERROR_VALUE if the device could not hold the search even when empty, so that nobody waits for
 * room. */
bool workunit_fits(const struct workunit *unit, const struct device_info *device, GError **error);

/* No back end can do with less device memory. */
double workunit_least_bytes(const struct workunit *unit);

/* Adds the file and the way out to a failure of `job_create` for want of room. */
void workunit_explain(const struct workunit *unit, GError **error);

/* Makes the spec's series the one for this pass, as loading does too. If it has been dropped, or was made for
 * another pass, its file is read again, and must not have changed. */
bool workunit_clean_series(struct workunit *unit, GError **error);

/* Frees the samples once `job_create` has copied them; the spec then has none. */
void workunit_drop_series(struct workunit *unit);

/* All templates, in bank order. There may be none. */
uint32_t workunit_template_count(const struct workunit *unit);
const struct orbit *workunit_orbits(const struct workunit *unit);

/* What the checkpoint held: the leading templates of this pass that are done, and the times. Zeros without
 * one. */
uint32_t workunit_restored_templates(const struct workunit *unit);
struct times workunit_restored_times(const struct workunit *unit);

/* Goes on from a snapshot, as loading does from the checkpoint. Returns false, and changes nothing, if the
 * snapshot is not this unit's. */
bool workunit_restore(struct workunit *unit, GBytes *snapshot);

/* For the next batch: sums at or under these can no longer change the result. They never fall within a pass.
 */
void workunit_thresholds(const struct workunit *unit, float thresholds[BACKEND_LEVELS]);

/* Each level's `notable`, as in toplist.h. */
void workunit_notable(const struct workunit *unit, float notable[BACKEND_LEVELS]);

/* For when one template gives more hits than the device has room for. Returns false if trying it again would
 * change nothing. */
bool workunit_make_way(struct workunit *unit);

/* The screen has been wrong for this unit, and must not be used for it again. Checkpoints keep that. */
void workunit_distrust_screen(struct workunit *unit);
bool workunit_distrusts_screen(const struct workunit *unit);

/* Hits may come in any order, and again. Fails with ERROR_DEVICE on one that no search could give. */
bool workunit_enter(struct workunit *unit, const struct hit *hits, uint32_t count, GError **error);

/* The bytes of a checkpoint: all hits of the first `done` templates have been entered (and perhaps some of
 * later ones), and `times` covers all stints so far. The caller unrefs it. */
GBytes *workunit_snapshot(const struct workunit *unit, uint32_t done, const struct times *times);

/* A snapshot with no progress, for when the candidates cannot be trusted. */
GBytes *workunit_blank_snapshot(const struct workunit *unit, const struct times *times);

/* The candidates so far, as an array of struct hit. */
GArray *workunit_hits(const struct workunit *unit);

/* Removes the checkpoint. A failure is logged. */
void workunit_discard_checkpoint(const struct workunit *unit);

/* Writes a snapshot durably. Succeeds without writing if the options named no checkpoint. */
bool workunit_save(const struct workunit *unit, GBytes *snapshot, GError **error);

/* Once all templates are searched: whether a signal has crowded others out, so that there is no result yet.
 */
bool workunit_needs_pass(const struct workunit *unit);

/* Sets that signal aside, so that a new search of the unit starts from the first template, without it. The
 * old search must have been freed. */
void workunit_next_pass(struct workunit *unit);

/* Writes the result as output_write() does, then removes the checkpoint. `author` may be NULL. */
bool workunit_finish(const struct workunit *unit, const struct result_author *author, GError **error);
