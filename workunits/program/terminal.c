/* The search as a command-line tool. */
#include "common/checkpoint_files.h"
#include "common/clock.h"
#include "common/error.h"
#include "common/log.h"
#include "common/progress.h"
#include "workunits/options/names.h"
#include "workunits/program/bundle.h"
#include "workunits/program/stop.h"

#define EXIT_STOPPED 8

struct terminal {
    struct frontend frontend;
    double checkpoint_s, checkpointed_at;
    struct progress bar;
};

static enum frontend_request draw_bar(struct frontend *frontend, double fraction)
{
    progress_draw(&((struct terminal *)frontend)->bar, fraction, NULL);
    return FRONTEND_GO_ON;
}

static void erase_bar(struct frontend *frontend)
{
    progress_erase(&((struct terminal *)frontend)->bar);
}

static bool wants_checkpoint(struct frontend *frontend)
{
    struct terminal *terminal = (struct terminal *)frontend;
    return clock_now() - terminal->checkpointed_at >= terminal->checkpoint_s;
}

static void checkpointed(struct frontend *frontend)
{
    ((struct terminal *)frontend)->checkpointed_at = clock_now();
}

/* Only here: in a slot or a state folder, whatever has the checkpoint's name is the task's own. */
static bool check_checkpoint(const struct options *options, GError **error)
{
    g_autofree char *path = names_destination(NULL, options->checkpoint);
    return !path || checkpoint_files_check(path, error);
}

int terminal_main(struct options *options, char *const *argv)
{
    struct terminal terminal = {.frontend = {draw_bar, wants_checkpoint, checkpointed, erase_bar},
                                .checkpoint_s = options->checkpoint_s,
                                .checkpointed_at = clock_now()};
    stop_install(EXIT_STOPPED);
    error_exit_without_memory();
    g_autoptr(GError) error = NULL;
    switch (check_checkpoint(options, &error) ? bundle_run(options, argv, &terminal.frontend, &error)
                                              : BUNDLE_FAILED) {
    case BUNDLE_DONE:
        return 0;
    case BUNDLE_STOPPED:
        log_info("stopped; %s", options->checkpoint ? "the same command goes on from the checkpoint"
                                                    : "with -c FILE, a stopped search can go on later");
        return EXIT_STOPPED;
    default:
        log_error("%s", error->message);
        return bundle_exit_code(options, error);
    }
}
