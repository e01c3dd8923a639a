/* The fuzzer's entry points, which hand each input's parts to the chosen target. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/base/pool.h"
#include "tests/fuzz/fuzz.h"

#define MARK "\n@@ "

/* Each has a folder of that name in seeds/. */
static const struct {
    const char *flag;
    void (*run)(const GArray *parts);
} targets[] = {
    {"--target=series", fuzz_series},     {"--target=tables", fuzz_tables},
    {"--target=results", fuzz_results},   {"--target=flags", fuzz_flags},
    {"--target=xml", fuzz_xml},           {"--target=folders", fuzz_folders},
    {"--target=settings", fuzz_settings}, {"--target=project", fuzz_project},
    {"--target=rpc", fuzz_rpc},           {"--target=api", fuzz_api},
    {"--target=kernel", fuzz_kernel},     {"--target=ledger", fuzz_ledger},
    {"--target=post", fuzz_post},         {"--target=manager", fuzz_manager},
};

static void (*run)(const GArray *parts);
static char *home, *folder;

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

const char *fuzz_folder(void)
{
    return folder;
}

const struct part *fuzz_find(const GArray *parts, const char *label)
{
    FUZZ_EACH (part, parts)
        if (g_str_equal(part->label, label))
            return part;
    return NULL;
}

void fuzz_write(const char *path, const void *data, size_t size)
{
    g_autofree char *parent = g_path_get_dirname(path);
    g_mkdir_with_parents(parent, 0700);
    unlink(path); /* GLib 2.74 does not cut a longer file short */
    g_file_set_contents_full(path, data, (gssize)size, G_FILE_SET_CONTENTS_NONE, 0700, NULL);
}

void fuzz_write_files(const GArray *parts, const char *const *names)
{
    FUZZ_EACH (part, parts)
        if (g_strv_contains(names, part->label))
            fuzz_write(part->label, part->data, part->size);
}

bool fuzz_check(bool succeeded, GError **error, const char *name)
{
    g_assert_true(succeeded == !*error);
    if (*error && (!*(*error)->message || (name && !strstr((*error)->message, name))))
        g_error("the refusal does not name %s: %s", name ? name : "its cause", (*error)->message);
    g_clear_error(error);
    return succeeded;
}

static void clear_part(void *data)
{
    struct part *part = data;
    g_free(part->label);
    g_free(part->data);
}

/* Each part has memory of its own, so that reading past its end shows. */
static GArray *split(const char *at, const char *end)
{
    GArray *parts = g_array_new(TRUE, TRUE, sizeof(struct part));
    g_array_set_clear_func(parts, clear_part);
    at += MIN((size_t)(end - at), strlen("@@ "));
    for (const char *body; parts->len < FUZZ_PART_LIMIT && (body = memchr(at, '\n', (size_t)(end - at)));) {
        const char *next = memmem(body, (size_t)(end - body), MARK, strlen(MARK));
        size_t size = (size_t)MAX((next ? next : end) - body - 1, 0);
        struct part part = {g_strndup(at, (size_t)(body - at)), g_malloc0(size + 1), size};
        memcpy(part.data, body + 1, size);
        g_array_append_val(parts, part);
        at = next ? next + strlen(MARK) : end;
    }
    return parts;
}

/* Changed bytes mostly break the syntax, so half the mutations put an extreme number in a number's place. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    static const char *const extremes[] = {
        "0",   "-1",  "0.5",  "1e-320",     "1e-30",      "1e30",        "1e308",      "-1e308",
        "nan", "inf", "null", "2147483647", "2147483648", "-2147483648", "4294967296", "9223372036854775807"};
    const char *number = extremes[(unsigned)rand_r(&seed) % G_N_ELEMENTS(extremes)];
    size_t start = size ? (size_t)rand_r(&seed) % size : 0, length = strlen(number);
    while (start < size &&
           !(g_ascii_isdigit(data[start]) && start > 0 && strchr(">: =\n\"", data[start - 1])))
        start++;
    size_t end = start;
    while (end < size && (g_ascii_isdigit(data[end]) || data[end] == '.' || data[end] == 'e'))
        end++;
    if (rand_r(&seed) % 2 || start == size || size - (end - start) + length > room)
        return LLVMFuzzerMutate(data, size, room);
    memmove(data + start + length, data + end, size - end);
    for (size_t i = 0; i < length; i++)
        data[start + i] = (uint8_t)number[i];
    return size - (end - start) + length;
}

static void remove_folder(void)
{
    pool_remove_now(folder);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    for (int i = 1; i < *argc; i++)
        for (size_t k = 0; k < G_N_ELEMENTS(targets); k++)
            run = g_str_equal((*argv)[i], targets[k].flag) ? targets[k].run : run;
    if (!run) {
        fprintf(stderr, "fuzz: give --target=NAME, the name of a folder in tests/fuzz/seeds\n");
        exit(2);
    }
    g_log_set_always_fatal(G_LOG_LEVEL_WARNING | G_LOG_LEVEL_CRITICAL);
    home = g_get_current_dir();
    folder = g_dir_make_tmp("pulsard-fuzz-XXXXXX", NULL);
    g_assert_nonnull(folder);
    return atexit(remove_folder);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GArray) parts = split((const char *)data, (const char *)data + size);
    g_assert_true(g_mkdir_with_parents(folder, 0700) == 0 && chdir(folder) == 0);
    run(parts);
    g_assert_true(chdir(home) == 0);
    remove_folder();
    return 0;
}
