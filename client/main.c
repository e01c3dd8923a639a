/* The entry point of pulsard: a command, or one of the daemon's child processes. */
#include "client/commands/command.h"
#include "client/keeper/keeper.h"
#include "client/sampler/sampler.h"

int main(int argc, char **argv)
{
    if (argc == 2 && g_str_equal(argv[1], SAMPLER_FLAG))
        return sampler_main();
    if (argc == 2 && g_str_equal(argv[1], KEEPER_FLAG))
        return keeper_main();
    return command_main(argc, argv);
}
