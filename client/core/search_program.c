#include "client/core/search_program.h"

#include "client/core/services.h"
#include "common/file.h"

char *search_program_path(void)
{
    return file_beside_program("pulsard-search");
}

GStrvBuilder *search_program_command(const struct services *services, const char *mode)
{
    g_autofree char *program = search_program_path();
    g_autofree char *cache = g_build_filename(services->state_dir, "cache", NULL);
    GStrvBuilder *words = g_strv_builder_new();
    g_strv_builder_add_many(words, program, mode, "--cache-dir", cache, NULL);
    return words;
}
