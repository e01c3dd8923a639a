/* The names in use in a project's folder, and who holds each. A name means one file for as long as it is
 * held, so no task can replace a signed program, a volunteer's file or another task's result. */
#pragma once

#include "client/sources/boinc/internal.h"

enum file_role { FILE_DOWNLOAD, FILE_OUTPUT, FILE_VOLUNTEER };
struct file_entry;

void files_open(struct boinc_project *project);
void files_close(struct boinc_project *project);

/* Once the tasks are restored, removes what crashes left of transfers, but for downloads that go on.
 * An upload packs its file anew. */
void files_sweep(const struct boinc_project *project);

/* Claims a name in the project's folder. NULL if it is in use for another file. `present` is for what an
 * earlier run has put there. A signed file that has no signing_key is given one. */
struct file_entry *files_hold(struct boinc_project *project, struct boinc_file *file, enum file_role role,
                              bool present, GError **error);

/* With its last holder the file goes, unless it is sticky or the volunteer's. */
void files_release(struct boinc_project *project, const char *name);

/* Whether it is here and checked. If not it is fetched, and jobs_advance() or jobs_lose_file() follows. */
bool files_need(struct boinc_task *boinc_task, const char *name);

/* The same for one of project_files.h, where project_files_advance() follows. A failed download is not tried
 * again before the next call, or at all if the file was refused or wrong. */
bool files_want(struct boinc_project *project, const char *name);

/* Has a held download checked again when it is next needed. */
void files_doubt(struct boinc_project *project, const char *name);

/* Once the volunteer holds no file, gives the names that are still held back to the project's files. */
void files_reclaim(struct boinc_project *project);

/* What an earlier reply said of a download that is still held, or NULL. */
const struct boinc_file *files_describe(const struct boinc_project *project, const char *name);

/* Counts a download against the disk limit, once; false if it needs more than `room`. */
bool files_reserve(struct boinc_project *project, const char *name, double room);

/* Lets a sticky file go; or, with a NULL name, those whose time is up. */
void files_unstick(struct boinc_project *project, const char *name);
