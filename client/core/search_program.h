/* pulsard-search, which is installed beside pulsard. */
#pragma once

#include <glib.h>

struct services;

/* The caller frees it. */
char *search_program_path(void);

/* The start of a command line for one of its internal modes, such as "--worker". */
GStrvBuilder *search_program_command(const struct services *services, const char *mode);
