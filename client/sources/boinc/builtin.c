#include "client/sources/boinc/builtin.h"

#include <errno.h>
#include <string.h>

#include "client/boinc/content.h"
#include "common/error.h"
#include "common/file.h"
#include "workunits/options/options.h"

static bool add_file(GStrvBuilder *args, const char *flag, const char *open_name, const GPtrArray *files,
                     GError **error)
{
    while (g_str_has_prefix(open_name, "./"))
        open_name += 2;
    for (unsigned i = 0; i < files->len; i++) {
        const struct boinc_file *file = files->pdata[i];
        /* Some projects name a file by its path from the slot instead of by its open name. */
        const char *last = g_str_has_prefix(open_name, "../../projects/") ? strrchr(open_name, '/') + 1 : "";
        if (strcmp(file->open_name, open_name) == 0 || strcmp(file->name, last) == 0) {
            g_autofree char *link = g_strconcat("./", file->name, NULL);
            g_strv_builder_add_many(args, flag, link, NULL);
            return true;
        }
    }
    return error_set(error, ERROR_VALUE, "its command line has %s %.100s, which is not one of its %s files",
                     flag, open_name, strcmp(flag, "-o") == 0 ? "output" : "input");
}

static void add_number(GStrvBuilder *args, const char *flag, double value)
{
    char text[G_ASCII_DTOSTR_BUF_SIZE];
    g_strv_builder_add_many(args, flag, g_ascii_dtostr(text, sizeof text, value), NULL);
}

/* Every flag that bears on the result, but for the files. */
static void add_settings(GStrvBuilder *args, const struct options *options)
{
    add_number(args, "-A", options->false_alarm);
    if (options->given & OPTIONS_GIVEN_F0)
        add_number(args, "-f", options->f0);
    if (options->given & OPTIONS_GIVEN_PADDING)
        add_number(args, "-P", options->padding);
    if (options->given & OPTIONS_GIVEN_BOX)
        add_number(args, "-B", options->box);
    if (options->given & OPTIONS_GIVEN_FMIN)
        add_number(args, "--fmin", options->fmin);
    if (options->velocity != 0)
        add_number(args, "--velocity", options->velocity);
    if (options->whiten)
        g_strv_builder_add(args, "-W");
    if (options->no_whitening)
        g_strv_builder_add(args, "--no-whitening");
    const char *choices[][2] = {{"--bank-kind", options->bank_kind},
                                {"--zap-kind", options->zap_kind},
                                {"--signed", options->signedness}};
    for (size_t i = 0; i < G_N_ELEMENTS(choices); i++)
        if (choices[i][1])
            g_strv_builder_add_many(args, choices[i][0], choices[i][1], NULL);
}

static char **rebuild(const struct options *options, const struct boinc_job *job, GError **error)
{
    g_autoptr(GStrvBuilder) args = g_strv_builder_new();
    for (unsigned i = 0; i < options->inputs->len; i++) {
        if (!add_file(args, "-i", options->inputs->pdata[i], job->inputs, error) ||
            !add_file(args, "-o", options->outputs->pdata[i], job->outputs, error))
            return NULL;
    }
    if (options->bank && !add_file(args, "-t", options->bank, job->inputs, error))
        return NULL;
    if (options->known && !add_file(args, "--known", options->known, job->inputs, error))
        return NULL;
    /* A zap list that will not be read need not exist. */
    enum format format = formats_of(options->inputs->pdata[0]);
    bool needed = options->whiten || (format != FORMAT_UNKNOWN && !formats_is_einstein(format));
    if (options->zap_list && !add_file(args, "-l", options->zap_list, job->inputs, needed ? error : NULL) &&
        needed)
        return NULL;
    add_settings(args, options);
    return g_strv_builder_end(args);
}

char **builtin_arguments(const struct boinc_job *job, GError **error)
{
    g_auto(GStrv) words = NULL;
    g_autoptr(GError) fault = NULL;
    g_autoptr(Options) options = NULL;
    bool unknown = false;
    if (g_shell_parse_argv(job->command_line, NULL, &words, &fault))
        options = options_parse((const char *const *)words, &unknown, &fault);
    if (unknown)
        error_set(
            error, ERROR_USAGE,
            "%s; the built-in search cannot run this task, so use the project's application: attach again "
            "without --builtin",
            fault->message);
    else if (!options)
        error_set(error, ERROR_VALUE, "its command line is wrong: %s", fault->message);
    else if (options->mode != OPTIONS_SEARCH)
        error_set(error, ERROR_VALUE, "its command line asks for no search");
    else
        return rebuild(options, job, error);
    return NULL;
}

char **builtin_file_names(const struct boinc_job *job)
{
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    for (unsigned i = 0; i < job->inputs->len; i++)
        g_strv_builder_add(names, ((struct boinc_file *)job->inputs->pdata[i])->name);
    for (unsigned i = 0; i < job->outputs->len; i++)
        g_strv_builder_add(names, ((struct boinc_file *)job->outputs->pdata[i])->name);
    return g_strv_builder_end(names);
}

/* The search is not confined, and an application of the project could put a link to any file in an input's
 * place. So it reads a hard link in the task's folder, which is missing unless the input was a plain file.
 * Returns the input's path from that folder, or NULL. */
static char *pin_input(const char *task_dir, const char *project_dir, const char *name, const char *unpinned,
                       GError **error)
{
    g_autofree char *parent = g_path_get_dirname(name), *last = g_path_get_basename(name);
    g_autofree char *pinned = g_strdup_printf("%s/.%s", parent, last);
    g_autofree char *path = g_build_filename(task_dir, pinned, NULL);
    errno = content_pin(project_dir, name, path);
    if (errno == 0 || errno == ENOENT)
        return g_steal_pointer(&pinned);
    if (errno == EXDEV || errno == EPERM) /* the owner's file systems allow no such link */
        return g_strdup(unpinned);
    error_system(error, "cannot make %s", path);
    return NULL;
}

bool builtin_stage(const char *task_dir, const char *project_dir, char *const *names, char *const *outputs,
                   GError **error)
{
    g_autofree char *folder = g_path_get_basename(project_dir);
    if (!file_make_folder(task_dir, 0755))
        return error_system(error, "cannot make %s", task_dir);
    for (; *names; names++) {
        g_autofree char *path = g_build_filename(task_dir, *names, NULL);
        g_autofree char *in_project = g_strdup_printf("../../projects/%s/%s", folder, *names);
        if (strchr(*names, '/') && !content_make_parent(path, error))
            return false;
        g_autofree char *target = g_strv_contains((const char *const *)outputs, *names)
                                      ? g_strdup(in_project)
                                      : pin_input(task_dir, project_dir, *names, in_project, error);
        g_autofree char *link = target ? g_strdup_printf("<soft_link>%s</soft_link>\n", target) : NULL;
        if (!link || !file_write(path, link, strlen(link), 0644, error))
            return false;
    }
    return true;
}
