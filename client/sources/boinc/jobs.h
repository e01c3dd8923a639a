/* A task's way from the server's reply to the device. */
#pragma once

#include "client/sources/boinc/internal.h"

/* Takes up a task of an earlier run. */
void jobs_restore(struct boinc_project *project, struct task *task);

/* Makes a task of a job, which is taken. With a `refusal`, or if it cannot run, the task fails at once. */
void jobs_accept(struct boinc_project *project, const char *name, const char *app, double deadline,
                 struct boinc_job *job, const GError *refusal);

void jobs_advance(struct boinc_task *boinc_task);
void jobs_lose_file(struct boinc_task *boinc_task, const char *name, int code, const char *problem);
void jobs_abort(struct boinc_task *boinc_task, enum boinc_code status, const char *reason);
void jobs_save(struct boinc_task *boinc_task);

/* Puts the job into its task, to be stored with it. */
void jobs_pack(struct boinc_task *boinc_task);

/* Frees what is in memory only. */
void jobs_forget(void *data);
