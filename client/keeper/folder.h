/* The files of a slot, which is the working folder. `spec` is the launch spec of keeper.h. The application
 * can write all of them, so none is trusted. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define FOLDER_LOG "stderr.txt"
#define FOLDER_FINISHED "boinc_finish_called"
#define FOLDER_LATER "boinc_temporary_exit"
#define FOLDER_MAILBOX "boinc_mmap_file"
#define FOLDER_POST ".pulsard.post." /* starts the names of the files of post.h */
#define FOLDER_TRICKLE "trickle_"    /* and of those that the library knows */
#define FOLDER_SCRATCH ".shm"        /* see scratch.h */
#define FOLDER_TEMPORARY ".tmp"

/* What one keeper of a slot leaves for the next. */
struct folder_memo {
    bool staged;   /* the inputs are in place, and the application may have changed its copies */
    bool finished; /* the application has succeeded, and all that it wrote is durable */
    bool doubted;  /* it was cut off since it last showed progress, and may have left a file half written */
    bool spoilt;   /* the slot and the outputs are to be emptied */
    int renewals;  /* how often they have been */
    double checkpoint_cpu_s, checkpoint_fraction;
    int restarts, stalls; /* since a checkpoint last showed progress */
};

/* That of a new slot if there is none, or it is damaged. False only if it is from a newer release. */
bool folder_read_memo(struct folder_memo *memo, GError **error);
bool folder_write_memo(const struct folder_memo *memo, GError **error);

/* Whether a megabyte can be written. It is tried, since a count of free blocks misses quotas, and some file
 * systems give none. */
bool folder_has_room(GError **error);

/* Removes all that the application has written, but for trickles and what it has handed over. The memo
 * becomes that of a new slot. */
bool folder_renew(const json_t *spec, struct folder_memo *memo, GError **error);

/* Makes links, copies and init_data.xml, and clears the traces of the last exit. */
bool folder_stage(const json_t *spec, struct folder_memo *memo, GError **error);

/* Makes the slot and the outputs durable, which few applications do themselves. `*since` is the Unix time of
 * the last call, or 0. */
bool folder_sync(const json_t *spec, double *since, GError **error);

/* Whether an output was last written before that time, which is by CLOCK_REALTIME_COARSE as files' are. */
bool folder_has_output_before(const json_t *spec, struct timespec time);

/* The same for one file. False if it is missing. */
bool folder_is_older(const char *path, struct timespec time);

/* After folder_sync(), puts the outputs in the project's folder, durably. One that is missing is left to the
 * source. It may be repeated. */
bool folder_collect(const json_t *spec, GError **error);

/* The same for one of the spec's files, but its name is not yet durable. */
bool folder_collect_file(const json_t *spec, const json_t *file, GError **error);

/* Of the slot and the outputs. */
struct folder_usage {
    double bytes;
    double temporary_bytes; /* those of them that would be outside the slot under the stock client */
    uint64_t mark;          /* changes when a file is written */
};

struct folder_usage folder_measure(const json_t *spec);

/* At most the last `limit` bytes of a file that lie past `from`, as UTF-8; NULL if it is no plain file. */
char *folder_read_end(const char *name, double from, size_t limit);

/* 0 if it is missing. */
double folder_file_bytes(const char *name);
