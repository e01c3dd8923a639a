/* Errors are GErrors. A message is one line that names the file or flag and the cause; it is logged once,
 * where it is handled. Memory for a user's input is asked for in a way that may fail; any other
 * lack of host memory is fatal, as everywhere in GLib. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Kinds 1 to 5 are also the exit codes that Einstein@Home's application gives for them. */
enum error_kind {
    ERROR_MISMATCH = 1,  /* things that must pair up do not */
    ERROR_FORMAT = 2,    /* a file is not of the kind needed */
    ERROR_IO = 3,        /* a file is missing, cut short, or cannot be read or written */
    ERROR_VALUE = 4,     /* a flag or a value in a file makes no sense */
    ERROR_USAGE = 5,     /* a flag does not apply here */
    ERROR_DEVICE,        /* the device or its driver failed; the task is not at fault */
    ERROR_DEVICE_MEMORY, /* the device has too little memory free just now */
    ERROR_UNSUPPORTED,   /* this back end cannot run this task, though another may */
    ERROR_STORAGE,       /* the disk is full or read-only; the task is not at fault */
};

/* These set *error, unless error is NULL, and return false, so that a failure is one statement. */
bool error_set(GError **error, enum error_kind kind, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Appends errno's text. The kind is ERROR_STORAGE or ERROR_IO, as errno suggests. */
bool error_system(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* The same for a write, where an input/output error too is ERROR_STORAGE: it is no fault of the task's. */
bool error_writing(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* For a file whose contents the host's memory cannot hold. The kind is ERROR_VALUE, as for any limit. */
bool error_memory(GError **error, const char *path, size_t bytes);

/* For a command: a fatal lack of memory then ends it with one line and ERROR_VALUE, instead of a crash. */
void error_exit_without_memory(void);

/* Errors made by GLib itself count as ERROR_IO, or ERROR_STORAGE where that fits. */
enum error_kind error_kind(const GError *error);
