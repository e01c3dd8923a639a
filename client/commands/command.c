#include "client/commands/command.h"

#include <getopt.h>
#include <stdio.h>
#include <unistd.h>

#include "client/base/state_dir.h"
#include "client/commands/call.h"
#include "client/core/search_program.h"
#include "common/error.h"
#include "common/log.h"

#define EXIT_USAGE 2
#define FIRST_LONG_CODE 256

static const struct flag general_flags[] = {
    {"state-dir", "DIR", "Keep the state here; the ports are then off and /etc is not read"},
    {"config", "FILE", "Read this configuration file"},
    {"help", NULL, "Show this help", .letter = 'h'},
    {"version", NULL, "Show the version"},
    {NULL},
};

const GPtrArray *command_flag_values(const struct invocation *invocation, const char *name)
{
    return g_hash_table_lookup(invocation->flags, name);
}

const char *command_flag(const struct invocation *invocation, const char *name)
{
    const GPtrArray *values = command_flag_values(invocation, name);
    return values ? values->pdata[values->len - 1] : NULL;
}

static void note_flag(struct invocation *invocation, const struct flag *flag, const char *value)
{
    if (!command_flag_values(invocation, flag->name))
        g_hash_table_insert(invocation->flags, (void *)flag->name, g_ptr_array_new());
    g_ptr_array_add(g_hash_table_lookup(invocation->flags, flag->name), (void *)(value ? value : ""));
}

/* `known` gets the flag of each option. As in pulsard-search, a name that has a letter may be spelt with
 * underscores. */
static void add_options(const struct flag *flags, GPtrArray *known, GArray *options, GString *letters)
{
    for (const struct flag *flag = flags; flag && flag->name; flag++) {
        struct option option = {flag->name, flag->value ? required_argument : no_argument, NULL,
                                flag->letter ? flag->letter : FIRST_LONG_CODE + (int)known->len};
        g_array_append_val(options, option);
        g_ptr_array_add(known, (void *)flag);
        if (!flag->letter)
            continue;
        g_string_append_printf(letters, "%c%s", flag->letter, flag->value ? ":" : "");
        g_autofree char *underscored = g_strdelimit(g_strdup(flag->name), "-", '_');
        option.name = g_intern_string(underscored);
        g_array_append_val(options, option);
        g_ptr_array_add(known, (void *)flag);
    }
}

/* With no command, it stops at the first operand. Leaves the operands in the invocation. */
static bool parse_flags(struct invocation *invocation, const struct command *command, char **argv,
                        GError **error)
{
    g_autoptr(GPtrArray) known = g_ptr_array_new();
    g_autoptr(GArray) options = g_array_new(TRUE, TRUE, sizeof(struct option));
    g_autoptr(GString) letters = g_string_new(command && !command->runs_operands ? ":" : "+:");
    add_options(general_flags, known, options, letters);
    add_options(command ? command->flags : NULL, known, options, letters);
    optind = 0;
    int argc = (int)g_strv_length(argv);
    for (int code;
         (code = getopt_long(argc, argv, letters->str, (struct option *)options->data, NULL)) >= 0;) {
        if (code == '?' && optopt > 0 && optopt < FIRST_LONG_CODE)
            return error_set(error, ERROR_USAGE, "-%c: no such flag; see --help", optopt);
        if (code == '?' || code == ':') /* without any value, which may be a key */
            return error_set(error, ERROR_USAGE, "%.*s: %s; see --help", (int)strcspn(argv[optind - 1], "="),
                             argv[optind - 1],
                             code == ':' ? "needs a value" : (optopt ? "takes no value" : "no such flag"));
        unsigned found = 0;
        while (g_array_index(options, struct option, found).val != code)
            found++;
        note_flag(invocation, known->pdata[found], optarg);
    }
    invocation->operands = argv + optind;
    return true;
}

static void print_flags(const struct flag *flags)
{
    for (const struct flag *flag = flags; flag && flag->name; flag++) {
        g_autofree char *letter = flag->letter ? g_strdup_printf("-%c, ", flag->letter) : g_strdup("");
        g_autofree char *form = g_strconcat(letter, "--", flag->name, " ", flag->value, NULL);
        printf("  %-34s %s\n", form, flag->help);
    }
}

static void print_help(const struct command *command)
{
    printf("Usage: pulsard [--state-dir DIR] [--config FILE] %s [FLAG]... %s\n",
           command ? command->name : "COMMAND", command && command->operands ? command->operands : "");
    printf("%s.\n\n",
           command ? command->summary : "Run pulsar searches and BOINC work on GPUs, and measure them");
    if (!command) {
        for (const struct command *const *each = commands_table; *each; each++)
            printf("  %-10s %s\n", (*each)->name, (*each)->summary);
        printf("\n");
    }
    print_flags(command ? command->flags : NULL);
    print_flags(general_flags);
}

static bool answers_at_once(const struct invocation *invocation, const struct command *command)
{
    if (command_flag(invocation, "help"))
        print_help(command);
    else if (command_flag(invocation, "version"))
        printf("pulsard " PACKAGE_VERSION "\n");
    return command_flag(invocation, "help") || command_flag(invocation, "version");
}

static const char *find_config(const struct invocation *invocation)
{
    static const char *const usual[] = {"/etc/pulsard/pulsard.conf", SYSCONFDIR "/pulsard/pulsard.conf"};
    const char *named = command_flag(invocation, "config");
    for (size_t i = 0; i < G_N_ELEMENTS(usual) && !named && !invocation->state_dir_named; i++)
        if (access(usual[i], F_OK) == 0)
            return usual[i];
    return named;
}

static bool read_settings(struct invocation *invocation, const struct command *command, GError **error)
{
    const char *config = find_config(invocation);
    if (config && !settings_read(invocation->settings, config, error)) {
        if (command->is_daemon || !call_finds_daemon(invocation))
            return false;
        g_clear_error(error); /* a daemon that runs has settings of its own, and must stay within reach */
    }
    invocation->config = config ? g_canonicalize_filename(config, NULL) : NULL;
    for (const struct flag *flag = command->flags; flag && flag->name; flag++) {
        const char *value = command_flag(invocation, flag->name);
        g_autofree char *origin = g_strconcat("--", flag->name, NULL);
        if (value && flag->setting &&
            !settings_override(invocation->settings, flag->setting, flag->value ? value : "true", origin,
                               error))
            return false;
    }
    return true;
}

static bool run_ours(struct invocation *invocation, const struct command *command, GError **error)
{
    if (!parse_flags(invocation, command, invocation->operands, error))
        return false;
    if (answers_at_once(invocation, command))
        return true;
    int count = (int)g_strv_length(invocation->operands);
    if (count < command->least)
        return error_set(error, ERROR_USAGE, "%s needs %s; see --help", command->name, command->operands);
    if (count > command->most)
        return error_set(error, ERROR_USAGE, "%s takes %s; see --help", command->name,
                         command->operands ? command->operands : "flags only");
    const char *named = command_flag(invocation, "state-dir");
    if (named && !*named)
        return error_set(error, ERROR_USAGE, "--state-dir: the name is empty");
    invocation->state_dir_named = named != NULL;
    invocation->state_dir =
        named ? g_canonicalize_filename(named, NULL) : state_dir_default(command->is_daemon);
    return read_settings(invocation, command, error) && command->run(invocation, error);
}

static bool become_search(char **words, GError **error)
{
    g_autofree char *program = search_program_path();
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add(builder, program);
    g_strv_builder_addv(builder, (const char **)words);
    g_auto(GStrv) argv = g_strv_builder_end(builder);
    execv(program, argv);
    return error_system(error, "cannot run %s", program);
}

static bool run_line(struct invocation *invocation, char **argv, GError **error)
{
    if (!parse_flags(invocation, NULL, argv, error))
        return false;
    if (answers_at_once(invocation, NULL))
        return true;
    const char *name = invocation->operands[0];
    if (!name)
        return error_set(error, ERROR_USAGE, "no command given; see --help");
    for (const struct command *const *command = commands_table; *command; command++)
        if (g_str_equal((*command)->name, name))
            return (*command)->run ? run_ours(invocation, *command, error)
                                   : become_search(invocation->operands, error);
    return error_set(error, ERROR_USAGE, "%s: no such command; see --help", name);
}

int command_main(int argc G_GNUC_UNUSED, char **argv)
{
    struct invocation invocation = {
        .settings = settings_create(),
        .flags = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_ptr_array_unref)};
    g_autoptr(GError) error = NULL;
    bool good = run_line(&invocation, argv, &error);
    if (good && (fflush(stdout) != 0 || ferror(stdout)))
        good = error_system(&error, "cannot write the output");
    if (error)
        log_error("%s", error->message);
    settings_destroy(invocation.settings);
    g_hash_table_unref(invocation.flags);
    g_free(invocation.state_dir);
    g_free(invocation.config);
    if (good)
        return EXIT_SUCCESS;
    return error && error_kind(error) == ERROR_USAGE ? EXIT_USAGE : EXIT_FAILURE;
}
