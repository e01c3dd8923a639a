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
    struct face face;
    double checkpoint_s, checkpointed_at;
    struct progress bar;
};

static enum face_request draw_bar(struct face *face, double fraction)
{
    progress_draw(&((struct terminal *)face)->bar, fraction, NULL);
    return FACE_GO_ON;
}

static void erase_bar(struct face *face)
{
    progress_erase(&((struct terminal *)face)->bar);
}

static bool wants_checkpoint(struct face *face)
{
    struct terminal *terminal = (struct terminal *)face;
    return clock_now() - terminal->checkpointed_at >= terminal->checkpoint_s;
}

static void checkpointed(struct face *face)
{
    ((struct terminal *)face)->checkpointed_at = clock_now();
}

/* Only here: in a slot or a state folder, whatever has the checkpoint's name is the task's own. */
static bool check_checkpoint(const struct options *options, GError **error)
{
    g_autofree char *path = names_destination(NULL, options->checkpoint);
    return !path || checkpoint_files_check(path, error);
}

int terminal_main(struct options *options, char *const *argv)
{
    struct terminal terminal = {.face = {draw_bar, wants_checkpoint, checkpointed, erase_bar},
                                .checkpoint_s = options->checkpoint_s,
                                .checkpointed_at = clock_now()};
    stop_install(EXIT_STOPPED);
    error_exit_without_memory();
    g_autoptr(GError) error = NULL;
    switch (check_checkpoint(options, &error) ? bundle_run(options, argv, &terminal.face, &error)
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
