/* What the fuzz targets share. They are one program, in which --target=NAME chooses.
 *
 * An input is a row of parts, each a line "@@ LABEL" and then its bytes. Labels tell a target what a part
 * stands for, such as a file or a reply; it skips those that it does not know. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define FUZZ_PART_LIMIT 40

struct part {
    char *label;
    char *data; /* a NUL follows */
    size_t size;
};

/* Each input starts in an empty working folder, which is this one. */
const char *fuzz_folder(void);

/* The first part with this label, or NULL. */
const struct part *fuzz_find(const GArray *parts, const char *label);

#define FUZZ_EACH(item, parts)                                                                               \
    for (const struct part *(item) = (const struct part *)(parts)->data; (item)->label; (item)++)

/* Makes the file's folders too. */
void fuzz_write(const char *path, const void *data, size_t size);

/* Writes each part whose label is among `names` as the file of that name. */
void fuzz_write_files(const GArray *parts, const char *const *names);

/* A failure has a message, which names `name` unless that is NULL; a success has none. Clears the error. */
bool fuzz_check(bool succeeded, GError **error, const char *name);

void fuzz_series(const GArray *parts);
void fuzz_tables(const GArray *parts);
void fuzz_results(const GArray *parts);
void fuzz_flags(const GArray *parts);
void fuzz_xml(const GArray *parts);
void fuzz_folders(const GArray *parts);
void fuzz_post(const GArray *parts);
void fuzz_settings(const GArray *parts);
void fuzz_kernel(const GArray *parts);
void fuzz_ledger(const GArray *parts);
void fuzz_project(const GArray *parts);
void fuzz_manager(const GArray *parts);
void fuzz_rpc(const GArray *parts);
void fuzz_api(const GArray *parts);
